"""`calibrate(pipeline, steps=5)` against each pipeline's stock scheduler, by distance from the long run."""

import argparse
import importlib
import sys
from pathlib import Path
from typing import Any

import diffusers
import matplotlib.pyplot as plt
import numpy as np
import torch

import chardiff
import chardiff.diffusers


def exact() -> None:
    """The tests' pipelines, with an exact denoiser inside."""
    sys.path.append(str(Path(__file__).parents[1] / "python/tests"))
    tiny = importlib.import_module("tiny_pipelines")
    print(
        "| Pipeline | Stock scheduler | Stock, 5 | Stock, 10 | Ours, 5 | In float16 | In bfloat16 |\n"
        + "|---" * 7
        + "|"
    )
    for name in tiny.KINDS:
        with tiny.same_noise():
            truth, figures = tiny.long_run(tiny.make(name), 500, **tiny.conditions(name, 32, 1)), []
            for dtype in (torch.float32, torch.float16, torch.bfloat16):
                if name in ("DDPM", "DDIM") and dtype == torch.bfloat16:
                    continue  # Their pipelines cannot turn it into pixels.
                pipeline = tiny.make(name).to(dtype=dtype)
                stock, seen = pipeline.scheduler, tiny.conditions(name, 32, 0, dtype)
                ours = chardiff.diffusers.calibrate(pipeline, steps=5, count=32, progress=False, **seen)
                for scheduler, steps in [(stock, 5), (stock, 10)] * (dtype == torch.float32) + [(ours, 5)]:
                    x = tiny.run(pipeline, scheduler, steps, **tiny.conditions(name, 32, 1, dtype))
                    figures.append(f"{tiny.distance(x, truth):.2g}")
        print(
            f"| {name} | {type(stock).__name__.removesuffix('Scheduler')} | {' | '.join(figures)} |",
            flush=True,
        )


def cifar(count: int, runs: int, picture: Path) -> None:
    device = "cuda" if torch.cuda.is_available() else "cpu"
    pipeline = diffusers.DDPMPipeline.from_pretrained("google/ddpm-cifar10-32").to(device)
    pipeline.unet.to(memory_format=torch.channels_last)
    pipeline.set_progress_bar_config(disable=True)
    config = pipeline.scheduler.config

    def images(scheduler: Any, steps: int) -> Any:
        pipeline.scheduler = scheduler
        generator = torch.Generator().manual_seed(0)
        return 2 * pipeline(count, generator, steps, "np").images.transpose(0, 3, 1, 2) - 1

    def predict(x: torch.Tensor, level: chardiff.Query) -> Any:
        return pipeline.unet(x, torch.tensor(level.time, device=device)).sample

    # The network computes in bfloat16, and the latents stay in float32.
    forward = torch.autocast(device, torch.bfloat16)(pipeline.unet.forward)
    pipeline.unet.forward = lambda *given: type(out := forward(*given))(out.sample.float())
    ours = chardiff.diffusers.calibrate(pipeline, steps=5, count=runs, batch=16)
    model = chardiff.Model(predict, (3, 32, 32), device=device, batch=16).clipped()
    noise = torch.randn(count, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    grid = chardiff.Grid(model.schedule, 32, "karras")
    rows = {
        "Long run": chardiff.sample(model, start=noise, solver="ipndm", grid=grid),
        "Ours, 5": images(ours, 5),
    }
    for kind in (diffusers.DDIMScheduler, diffusers.DPMSolverMultistepScheduler):
        for steps in (5, 10):
            rows[f"{kind.__name__}, {steps}"] = images(
                kind.from_config(config, timestep_spacing="trailing"), steps
            )
    print(f"{ours.calibration.model_evaluations} evaluations\n| Run | Square error |\n|---|---|")
    for name, x in rows.items():
        print(f"| {name} | {np.mean((x - rows['Long run']) ** 2):.2g} |")
    tiles = np.concatenate([np.concatenate(x[:16], 2) for x in rows.values()], 1)
    plt.imsave(picture, (tiles.transpose(1, 2, 0) / 2 + 0.5).clip(0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["exact", "cifar"], help="exact, cifar or both")
    parser.add_argument("--count", type=int, default=64, help="CIFAR-10 samples")
    parser.add_argument("--runs", type=int, default=32, help="CIFAR-10 long runs")
    parser.add_argument("--picture", type=Path, default=Path("build/pipeline.png"))
    options = parser.parse_args()
    diffusers.logging.set_verbosity_error()
    if "exact" in options.parts:
        exact()
    if "cifar" in options.parts:
        cifar(options.count, options.runs, options.picture)


if __name__ == "__main__":
    main()
