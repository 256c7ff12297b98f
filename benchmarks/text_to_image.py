"""The one line on a trained text-to-image pipeline, against its stock scheduler and diffusers' caches.

Each image is compared with a run of 96 stock steps from the same noise, under a prompt that no fit has seen.
"""

import argparse
import copy
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import peft
import timm
import torch
import train_wardrobe as train
import wardrobe
from networks import DEVICE, for_imagenet

import chardiff
import chardiff.diffusers

SHIFTS = 3, 5
Figures = dict[str, float]


def with_lora(pipeline: Any, path: Path) -> Any:
    """The network with a LoRA that turns garments upside down, and swaps their red and blue."""
    torch.manual_seed(0)
    network = copy.deepcopy(pipeline.transformer)
    network.add_adapter(
        peft.LoraConfig(r=8, lora_alpha=8, target_modules=["to_q", "to_k", "to_v", "to_out.0", "proj_out"])
    )
    own = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    if not path.exists():
        optimiser, texts = torch.optim.Adam(own.values(), 3e-3), train.texts(pipeline)
        for _ in range(200):
            images, prompts = train.draw(16, 32, 32)
            optimiser.zero_grad()
            train.loss(network, texts, images.flip(1, 2), prompts).backward()
            optimiser.step()
        torch.save(own, path)
    network.load_state_dict(torch.load(path), strict=False)
    return network


class Task:
    """Some new prompts and their noise, in one setting."""

    def __init__(
        self,
        pipeline: Any,
        prompts: list[str],
        seed: int,
        size: tuple[int, int] = (32, 32),
        guidance: float = 4,
    ) -> None:
        self.pipeline, self.seed = pipeline, seed
        self.arguments = {"prompt": prompts, "guidance_scale": guidance, **wardrobe.arguments(*size)}
        self.long_run = self.images(wardrobe.scheduler(), 96)

    def images(self, scheduler: Any, steps: int) -> torch.Tensor:
        self.pipeline.scheduler = scheduler
        generator = torch.Generator().manual_seed(1000 + self.seed)
        return wardrobe.decode(
            self.pipeline(num_inference_steps=steps, generator=generator, **self.arguments).frames
        )

    def psnr(self, images: torch.Tensor) -> float:
        return float((10 * (4 / (images - self.long_run).square().mean((1, 2, 3))).log10()).mean())

    def stock(self, steps: int) -> torch.Tensor:
        """At its better shift."""
        return max((self.images(wardrobe.scheduler(shift), steps) for shift in SHIFTS), key=self.psnr)


def looks(task: Task, images: torch.Tensor, resnet: Any) -> Figures:
    """PSNR; the distance in a ResNet's unit features; the error in mean colour, of 255; and the spread."""
    with torch.no_grad():
        layers = zip(
            *(resnet(for_imagenet(x.clamp(-1, 1), 128)) for x in (images, task.long_run)), strict=True
        )
    unit = torch.nn.functional.normalize
    return {
        "PSNR": task.psnr(images),
        "features x 1000": 1000
        * float(np.mean([(unit(a) - unit(b)).square().sum(1).mean().item() for a, b in layers])),
        "colour": 127.5 * float((images - task.long_run).mean((2, 3)).abs().mean()),
        "spread": float(images.std() / task.long_run.std()),
    }


def uncalibrated(steps: int) -> Any:
    """Our default sampler, as a scheduler."""
    model = chardiff.Model(
        lambda x, level: x, (12, 1, 16, 16), predicts="flow", schedule=chardiff.Schedule.flow(1000)
    )
    grid = chardiff._core.default_grid(model._options, chardiff._core.default_solver(), steps)
    outline = chardiff._core.RunOutline(steps, chardiff._core.default_solver(), grid)
    options = chardiff._calibration.make_options(None, None, 0)
    plain = chardiff._core.float32.calibrate(model._build(), None, [outline], options, None)[0]
    return chardiff.diffusers.CalibratedScheduler(
        chardiff.Calibration(plain, model.dtype), wardrobe.scheduler()
    )


def caches() -> Iterator[tuple[str, int, Any]]:
    """Each with its stock steps. The others that diffusers ships skip only attention, so they save less."""
    for steps, threshold in ((28, 0.05), (28, 0.1), (40, 0.08)):
        yield f"FirstBlockCache {threshold}", steps, diffusers.FirstBlockCacheConfig(threshold=threshold)
    for steps, interval, first in ((20, 2, 6), (28, 2, 5), (28, 2, 9), (40, 3, 8)):
        config = diffusers.TaylorSeerCacheConfig(
            interval, first, use_lite_mode=True, taylor_factors_dtype=torch.float32
        )
        yield f"TaylorSeer {interval}, from {first}", steps, config
    for steps, threshold in ((28, 0.1), (28, 0.2), (40, 0.2)):
        yield f"SeaCache {threshold}", steps, diffusers.SeaCacheConfig(threshold=threshold)
    for steps, threshold in ((28, 0.02), (28, 0.06)):
        yield (
            f"MagCache {threshold}",
            steps,
            diffusers.MagCacheConfig(threshold, 2, num_inference_steps=steps, mag_ratios=[0.98] * steps),
        )


def cached_run(task: Task, steps: int, config: Any) -> Figures:
    """A pass that runs only some of the blocks counts in proportion."""
    network, calls = task.pipeline.transformer, []
    task.pipeline.transformer = twin = copy.deepcopy(network)
    for block in twin.blocks:
        block.ffn.register_forward_hook(lambda *given: calls.append(1))
    twin.enable_cache(config)
    psnr = task.psnr(task.images(wardrobe.scheduler(), steps))
    task.pipeline.transformer = network
    return {"PSNR": psnr, "passes": len(calls) / len(twin.blocks)}


def measure(seed: int, count: int, work: Path) -> dict[str, Figures]:
    pipeline = wardrobe.pipeline()
    tuned = wardrobe.pipeline(with_lora(pipeline, work / "lora.pt")).to(DEVICE)
    pipeline.to(DEVICE)
    prompts = np.random.default_rng(seed).permutation(wardrobe.PROMPTS).tolist()
    seen, new = prompts[:200], prompts[200:]
    resnet = (
        timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=[0, 1, 2])
        .eval()
        .to(DEVICE)
    )

    def calibrate(steps: int, **options: Any) -> Any:
        pipeline.scheduler = wardrobe.scheduler()
        return chardiff.diffusers.calibrate(
            pipeline,
            steps=steps,
            prompt=seen,
            guidance_scale=4,
            seed=seed,
            progress=False,
            **wardrobe.arguments(),
            **options,
        )

    fits = {"Ours, 10": calibrate(10), "Ours, 5": calibrate(5), "Ours, 10, count=16": calibrate(10, count=16)}
    task, rows = Task(pipeline, new[:count], seed), {}
    for name, scheduler in fits.items():
        made = scheduler.calibration
        made.save(work / f"{name}, seed {seed}.safetensors")
        rows[name] = looks(task, task.images(scheduler, made.grid.steps), resnet)
        rows[name] |= {"evaluations": made.model_evaluations, "worth": made.validation.worth}
    for steps in (5, 8, 10, 15, 20):
        rows[f"Stock, {steps}"] = looks(task, task.stock(steps), resnet)
    for steps in (5, 10, 20):
        rows[f"Our default, {steps}"] = looks(task, task.images(uncalibrated(steps), steps), resnet)
    for name, steps, config in caches():
        rows[f"{name}, {steps} steps"] = cached_run(task, steps, config)

    settings: dict[str, dict[str, Any]] = {
        "28 x 36": {"size": (28, 36)},
        "40 x 40": {"size": (40, 40)},
        "40 x 24": {"size": (40, 24)},
        "Guidance 2": {"guidance": 2},
        "Guidance 8": {"guidance": 8},
        "A LoRA": {},
        "Guidance 1": {"guidance": 1},
        "Guidance 16": {"guidance": 16},
    }
    for name, setting in settings.items():
        task = Task(tuned if name == "A LoRA" else pipeline, new[: count // 2], seed, **setting)
        rows[name] = {"ours, 10": task.psnr(task.images(fits["Ours, 10"], 10))}
        rows[name] |= {f"stock, {steps}": task.psnr(task.stock(steps)) for steps in (10, 15)}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument(
        "--count", type=int, default=32, help="new prompts for each seed; half in other settings"
    )
    parser.add_argument(
        "--work", type=Path, default=Path("build/text-to-image"), help="each seed's figures are kept here"
    )
    options = parser.parse_args()
    diffusers.logging.set_verbosity_error()
    torch.backends.cudnn.allow_tf32 = False
    options.work.mkdir(parents=True, exist_ok=True)
    cells: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for seed in options.seeds:
        kept = options.work / f"seed {seed}, {options.count} prompts.json"
        if not kept.exists():
            kept.write_text(json.dumps(measure(seed, options.count, options.work)))
        for name, figures in json.loads(kept.read_text()).items():
            for measure_name, value in figures.items():
                cells[name][measure_name].append(value)
    print("| Run | Each figure's mean (and its seeds) |\n|---|---|")
    for name, row in cells.items():
        shown = (
            f"{key} {np.mean(each):.5g} ({', '.join(f'{value:.4g}' for value in each)})"
            for key, each in row.items()
        )
        print(f"| {name} | {'; '.join(shown)} |")


if __name__ == "__main__":
    main()
