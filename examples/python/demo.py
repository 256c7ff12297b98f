"""Prompts in, pictures out, beside the stock scheduler: demo.py PICTURE.png [PROMPT...]"""

import argparse
import random
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import torch

import chardiff.diffusers

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "models/wardrobe"))
import wardrobe

STEPS = 5
known = random.Random(0).sample(wardrobe.PROMPTS, len(wardrobe.PROMPTS))
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture")
parser.add_argument("prompts", nargs="*", default=known[200:210], help="such as 'a red dress against sand'")
parser.add_argument("--count", type=int, help="long runs to fit to")
options = parser.parse_args()

pipeline, call = wardrobe.pipeline(), {"guidance_scale": 4, **wardrobe.arguments()}
print(f"Fitting {STEPS} steps to a small text-to-image model, on 200 other prompts.", flush=True)
fitted = chardiff.diffusers.calibrate(pipeline, steps=STEPS, prompt=known[:200], count=options.count, **call)


def draw(scheduler: Any, steps: int) -> torch.Tensor:
    pipeline.scheduler, generator = scheduler, torch.Generator().manual_seed(0)
    return wardrobe.decode(
        pipeline(options.prompts, num_inference_steps=steps, generator=generator, **call).frames
    )


long_run = draw(wardrobe.scheduler(), 96)
runs = {
    f"Stock scheduler, {STEPS} steps": draw(
        wardrobe.scheduler(5), STEPS
    ),  # 5 is its best shift in few steps.
    f"chardiff, {STEPS} steps": draw(fitted, STEPS),
    f"Stock scheduler, {2 * STEPS} steps": draw(wardrobe.scheduler(5), 2 * STEPS),
}
titles = {"The long run, 96 steps": long_run}
for name, images in runs.items():
    psnr = (10 * (4 / (images - long_run).square().mean((1, 2, 3))).log10()).mean()
    titles[f"{name}: {psnr:.1f} dB from the long run"] = images
print(*titles, sep="\n")

figure, axes = plt.subplots(4, figsize=(max(4, 0.9 * len(long_run)), 4.9), layout="constrained")
for axis, (title, images) in zip(axes, titles.items(), strict=True):
    axis.imshow((torch.cat([*images], 2).permute(1, 2, 0) / 2 + 0.5).clamp(0, 1))
    axis.set_title(title, fontsize=10, loc="left", pad=3)
    axis.set_axis_off()
for column, prompt in enumerate(options.prompts):
    axes[-1].text(
        32 * column + 16,
        34,
        prompt.replace(" against", "\nagainst"),
        size=6,
        ha="center",
        va="top",
        parse_math=False,
    )
figure.savefig(options.picture)
print(f"{options.picture} shows each, from the same noise.")
