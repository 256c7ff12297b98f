"""What users wait for, beyond the kernels of speed.py and the large fits of sizes.py. Prints Markdown."""

import argparse
import random
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
import train_wardrobe
import wardrobe
from diffusers import DDPMScheduler, UniPCMultistepScheduler
from PIL import Image, ImageOps

import chardiff
import chardiff.diffusers
import chardiff.k_diffusion
from chardiff._data import gathered

Row = tuple[str, float, str, float]  # The work and our seconds; what it is set beside, and that one's.
SHAPES = (4, 24, 40), (16, 96, 160)


def best(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    work(*arguments, **options)
    return min(timeit.repeat(lambda: work(*arguments, **options), number=1, repeat=3))


def short_vectors() -> Iterator[Row]:
    for size in (16, 32):
        draws = np.random.default_rng(0).standard_normal((8, size + 1, size))
        covariances = draws[:, 1:] @ draws[:, 1:].mT / (20 * size)
        model = chardiff.Mixture(np.ones(8), draws[:, 0] / 2, covariances).model()
        calibration = chardiff.calibrate(model, steps=10, validate=False)
        ours = best(chardiff.sample, model, 60_000, calibration=calibration)
        yield (
            f"A fitted run on 60,000 vectors of {size}",
            ours,
            "Plain",
            best(chardiff.sample, model, 60_000, steps=10),
        )


def text_to_image() -> Iterator[Row]:
    pipeline, prompts = wardrobe.pipeline(), random.Random(0).sample(wardrobe.PROMPTS, 200)
    start = time.perf_counter()
    made = chardiff.diffusers.calibrate(
        pipeline, steps=10, prompt=prompts, guidance_scale=4, progress=False, **wardrobe.arguments()
    )
    ours, inputs = time.perf_counter() - start, (torch.randn(32, 12, 1, 16, 16), torch.full((32,), 500.0))
    texts = train_wardrobe.texts(pipeline)[:32]
    each = float(np.median([best(pipeline.transformer, *inputs, texts) for _ in range(9)])) / 32
    yield (
        "Calibrating the wardrobe pipeline",
        ours,
        "Its passes, in batches of 32",
        2 * each * made.calibration.model_evaluations,
    )


def tones(x: torch.Tensor, level: Any) -> torch.Tensor:
    return torch.tanh(level.alpha * x / (level.sigma**2 + 0.1))


def loop(scheduler: Any, x: torch.Tensor) -> None:
    scheduler.set_timesteps(5)
    for timestep in scheduler.timesteps:
        x = scheduler.step(x, timestep, x, return_dict=False)[0]


def steps() -> Iterator[Row]:
    """Five steps on one sample, with a model that costs next to nothing."""
    stock = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True)
    ancestral = DDPMScheduler(clip_sample=False)
    flow = chardiff.Schedule.flow(1000)
    for shape in SHAPES:
        x, model = (
            torch.randn(1, *shape),
            chardiff.Model(tones, shape, predicts="x0", schedule=flow, device="cpu"),
        )
        like = chardiff.Model(tones, (shape[0], 24, 40), predicts="x0", schedule=flow, device="cpu")
        fit = chardiff.calibrate(like, steps=5, count=8, validate=False, any_size=True, start=False).resized(
            shape
        )
        unipc, ddpm = best(loop, stock, x), best(loop, ancestral, x)
        idle = chardiff.Model(lambda x, level: x, shape, predicts="x0")
        guided = best(chardiff.sample, idle, 1, steps=5, solver="ddpm", guide=chardiff.Gradient())
        yield f"`sample` with the guide, {shape}", guided, "diffusers' DDPM", ddpm
        yield (
            f"`guided` DDPM, {shape}",
            best(loop, chardiff.diffusers.guided(ancestral), x),
            "diffusers' DDPM",
            ddpm,
        )
        fitted = chardiff.diffusers.CalibratedScheduler(fit, stock)
        yield f"The fitted scheduler, {shape}", best(loop, fitted, x), "diffusers' UniPC", unipc
        yield f"`to_torch`, {shape}", best(chardiff.to_torch(model, fit), x), "diffusers' UniPC", unipc
        sampler, sigmas = chardiff.k_diffusion.sampler(fit), chardiff.k_diffusion.sigmas(fit)
        yield (
            f"The ComfyUI sampler, {shape}",
            best(sampler, lambda x, sigma: x, x, sigmas),
            "diffusers' UniPC",
            unipc,
        )


def by_pillow(folder: Path) -> object:
    images = (ImageOps.exif_transpose(Image.open(path)) for path in sorted(folder.iterdir()))
    return np.stack([np.asarray(image, np.float32).transpose(2, 0, 1) / 127.5 - 1 for image in images])


def images() -> Iterator[Row]:
    for suffix, side, count in (
        ("png", 32, 1000),
        ("png", 32, 10_000),
        ("jpg", 500, 100),
        ("webp", 500, 100),
    ):
        with tempfile.TemporaryDirectory() as name:
            for index, pixels in enumerate(
                np.random.default_rng(0).integers(0, 256, (count, 16, 16, 3), np.uint8)
            ):
                Image.fromarray(pixels).resize((side, side)).save(Path(name, f"{index}.{suffix}"))
            yield (
                f"Reading {count:,} {suffix} files of {side} pixels",
                best(gathered, name, ""),
                "Pillow",
                best(by_pillow, Path(name)),
            )


def main() -> None:
    parts = {work.__name__: work for work in (short_vectors, steps, images, text_to_image)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    torch.set_grad_enabled(False)
    print("| Work | ms | Beside | Its ms | Ours over that |\n" + "|---" * 5 + "|")
    for part in parser.parse_args().parts:
        for work, ours, peer, theirs in parts[part]():
            print(
                f"| {work} | {1e3 * ours:.4g} | {peer} | {1e3 * theirs:.4g} | {ours / theirs:.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
