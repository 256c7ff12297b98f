"""The guide for one image, on trained networks: N guided calls against N and 2N plain ones.

Figures are Frechet distances from a long run of the reverse SDE, under two judges. Variety is the total
variance in the first judge's features, over the long run's.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import timm
import torch
import train_wardrobe
import wardrobe
from networks import Array, Function, cached, cifar, fashion, for_imagenet, in_chunks

import chardiff

STOCHASTIC = {"ddpm": 1, "dpmpp-2m-sde": 1, "dpmpp-3m-sde": 1, "euler-maruyama": 1, "predictor-corrector": 2}
COUNTS = {"unet": 512, "flow": 480, "wardrobe": 192, "cifar": 64}


def text_to_image() -> tuple[chardiff.Model, dict[str, Function]]:
    """Under guidance 4, on 32 prompts. The judges are the mean features of two stages of a ResNet."""
    pipeline = wardrobe.pipeline()
    texts = train_wardrobe.texts(pipeline)
    resnet = timm.create_model(
        "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=[1, 2]
    ).eval()

    def under(rows: Any) -> chardiff.Model:
        def predict(x: torch.Tensor, level: chardiff.Query) -> Any:
            times = torch.full((len(x),), level.time)
            return pipeline.transformer(x, times, texts[rows[level.conditions]]).sample

        flow = chardiff.Schedule.flow(1000)
        return chardiff.Model(
            predict,
            (12, 1, 16, 16),
            predicts="flow",
            schedule=flow,
            device="cpu",
            batch=32,
            conditions=len(rows),
        )

    def judge(stage: int) -> Function:
        def features(x: Array) -> Array:
            with torch.no_grad():
                images = wardrobe.decode(torch.tensor(x)).clamp(-1, 1)
                return np.asarray(resnet(for_imagenet(images, 64))[stage].mean((2, 3)))

        return in_chunks(features, 64)

    prompts = np.random.default_rng(0).permutation(len(wardrobe.PROMPTS))[:32]
    return under(prompts).classifier_free(under(np.array([-1])), 4), {
        "stage 3": judge(1),
        "stage 2": judge(0),
    }


class Bench:
    def __init__(self, name: str, count: int, work: Path) -> None:
        self.name, self.count, self.work = name, count, work
        self.pictures: dict[str, Array] = {}
        if name == "wardrobe":
            self.model, self.judges = text_to_image()
        else:
            network = cifar(work) if name == "cifar" else fashion(3 if name == "flow" else None)
            self.model, self.judges = network.model(range(10)), network.judges

        def long_run(size: Array) -> Array:
            return chardiff.sample(self.model, int(size), steps=40, solver="dpmpp-2m-sde", seed=1000)

        self.pictures["Long run"] = cached(long_run, work / name)(np.array(2 * count))
        self.reference = self.features(self.pictures["Long run"])

    def features(self, x: Array) -> list[Array]:
        return [
            judge(x if self.name == "wardrobe" else x.clip(-1, 1)).astype(float)
            for judge in self.judges.values()
        ]

    def cell(self, solver: str, calls: int, form: str | None = None) -> str:
        steps = (calls + 1) // 2 if STOCHASTIC.get(solver) == 2 or form not in (None, "moments") else calls
        x = chardiff.sample(
            self.model,
            self.count,
            steps=steps,
            solver=solver,
            guide=chardiff.Gradient(form) if form else None,
            seed=0,
        )
        if solver == "ddpm" and form in (None, "moments"):
            self.pictures[f"{calls:2} calls, {'guided' if form else 'plain'}"] = x
        found = self.features(x)
        distances = (chardiff.frechet_distance(*pair) for pair in zip(found, self.reference, strict=True))
        variety = found[0].var(0).sum() / self.reference[0].var(0).sum()
        return f"{' / '.join(f'{each:.3g}' for each in distances)} ({variety:.2f})"

    def rows(self, solvers: list[str], all_calls: list[int]) -> Iterator[list[object]]:
        for solver in solvers:
            plain: dict[int, str] = {}
            for calls in all_calls:
                plain |= {each: self.cell(solver, each) for each in (calls, 2 * calls) if each not in plain}
                yield [solver, calls, plain[calls], self.cell(solver, calls, "moments"), plain[2 * calls]]

    def report(self, solvers: list[str], all_calls: list[int], forms: list[str]) -> None:
        halves = (chardiff.frechet_distance(x[: self.count], x[self.count :]) for x in self.reference)
        print(f"\n{self.name}: {' / '.join(self.judges)} (variety).")
        print(f"Halves of the long run are {np.round(list(halves), 2)} apart.\n")
        print("| Solver | Calls | Plain | Guided | Plain, twice the calls |\n" + "|---" * 5 + "|")
        for row in self.rows(solvers, all_calls):
            print(f"| {' | '.join(map(str, row))} |", flush=True)
        for form in forms:
            print(f"| ddpm, `{form}` | 10 | | {self.cell('ddpm', 10, form)} | |", flush=True)

    def draw(self) -> None:
        figure, axes = plt.subplots(
            len(self.pictures), figsize=(10, 0.85 * len(self.pictures)), layout="constrained"
        )
        for (name, x), axis in zip(sorted(self.pictures.items()), axes, strict=True):
            shown = wardrobe.decode(torch.tensor(x[:16])).numpy() if self.name == "wardrobe" else x[:16]
            axis.imshow(np.hstack(list(shown.transpose(0, 2, 3, 1))).clip(-1, 1) / 2 + 0.5, cmap="gray")
            axis.set_title(name, fontsize=8, loc="left", pad=2)
            axis.set_axis_off()
        figure.savefig(self.work / self.name / "samples.png")


def added_time(model: chardiff.Model, count: int) -> float:
    """What the guide adds to ten steps with a model that costs nothing, over the time of the real run."""
    idle = chardiff.Model(lambda x, level: x / 2, model.shape, predicts="x0")

    def seconds(used: chardiff.Model, guide: chardiff.Gradient | None) -> float:
        start = time.perf_counter()
        chardiff.sample(used, count, steps=10, solver="ddpm", guide=guide, seed=0)
        return time.perf_counter() - start

    guided, plain = (min(seconds(idle, guide) for _ in range(50)) for guide in (chardiff.Gradient(), None))
    return (guided - plain) / min(seconds(model, None) for _ in range(3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=COUNTS, default=list(COUNTS))
    parser.add_argument("--solvers", nargs="*", default=[*STOCHASTIC, "ddim"])
    parser.add_argument("--calls", nargs="+", type=int, default=[5, 10, 20])
    parser.add_argument("--forms", nargs="*", default=["patches", "exact", "tweedie", "published"])
    parser.add_argument("--count", type=int, help=f"samples: by default {COUNTS}")
    parser.add_argument("--work", type=Path, default=Path("build/quality"), help="slow results are kept here")
    options = parser.parse_args()
    for name in options.models:
        bench = Bench(name, options.count or COUNTS[name], options.work)
        bench.report(options.solvers, options.calls, options.forms)
        bench.draw()
        for count in (1, 64) if name == "unet" else ():
            print(
                f"\nOn a batch of {count}, the guide adds {added_time(bench.model, count):.2%} to the time."
            )


if __name__ == "__main__":
    main()
