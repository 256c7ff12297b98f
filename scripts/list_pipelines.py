"""Lists each pipeline class of diffusers that has a scheduler: tested, expected to work, or refused and why.

A class is tested if the tests name it. The rest is read from its source, so it is a forecast.
"""

import collections
import inspect
import re
from pathlib import Path
from typing import Any

import diffusers

TESTS = "".join(
    path.read_text()
    for path in Path(__file__).parents[1].glob("python/tests/*pipeline*.py")
    if "levels" not in path.name
)
UNREAD = "Amused|VQDiffusion|UnCLIP|Wuerstchen|BlockRefinement|ScoreSdeVe|RePaint|IPNDM|Helios"
# What in a class's source makes calibration refuse it.
CAUSES = {
    r"self\.(audio|action)_scheduler": "it has a second scheduler of its own",
    r"per_token_timesteps": "its tokens have timesteps of their own",
    r"scheduler: (FlowMatchLCM|LCM|SCM|CMStochasticIterative|HeliosDMD)Scheduler": "its model is distilled",
    rf"scheduler: \w*({UNREAD})\w*Scheduler": ("its scheduler's class is not one that is read"),
}


def verdict(kind: Any) -> str:
    if re.search(rf"\b{kind.__name__}\b", TESTS):
        return "tested"
    source = "".join(inspect.getsource(base) for base in kind.__mro__ if "__call__" in vars(base))
    causes = [cause for pattern, cause in CAUSES.items() if re.search(pattern, source)]
    if "scheduler.step(" not in source:
        causes.append("its own call takes no step of the scheduler")
    if not re.search(r"def __call__\((?:(?!\):\n).)*num_inference_steps", source, re.S):
        causes.append("its call has no num_inference_steps")
    return f"refused: {causes[0]}" if causes else "expected to work"


def main() -> None:
    diffusers.logging.set_verbosity_error()
    totals: collections.Counter[str] = collections.Counter()
    for name in sorted(dir(diffusers)):
        kind = getattr(diffusers, name) if "Pipeline" in name else None
        is_pipeline = isinstance(kind, type) and issubclass(kind, diffusers.DiffusionPipeline)
        if is_pipeline and "scheduler" in inspect.signature(getattr(diffusers, name)).parameters:
            print(f"{name}: {(found := verdict(kind))}")
            totals[found] += 1
    print(f"\nOf {totals.total()} in diffusers {diffusers.__version__}:")
    for found, count in totals.most_common():
        print(f"{count:4} {found}")


if __name__ == "__main__":
    main()
