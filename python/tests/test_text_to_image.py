"""The one line on a trained text-to-image pipeline."""

import random
import runpy

import diffusers
import pytest
import torch

import chardiff.diffusers


@pytest.fixture(scope="module")
def psnr(root):
    """In a setting: that of a fit of 5 steps at 24 x 24, then those of the stock scheduler at two shifts."""
    wardrobe = runpy.run_path(root / "examples/models/wardrobe/wardrobe.py")
    pipeline, prompts = wardrobe["pipeline"](), random.Random(0).sample(wardrobe["PROMPTS"], 72)
    fitted = chardiff.diffusers.calibrate(
        pipeline,
        steps=5,
        prompt=prompts[8:],
        guidance_scale=4,
        count=24,
        progress=False,
        **wardrobe["arguments"](24, 24),
    )

    def measure(size, guidance, cache):
        def draw(scheduler, steps):
            pipeline.scheduler = scheduler
            call = {"guidance_scale": guidance, "num_inference_steps": steps, **wardrobe["arguments"](*size)}
            return pipeline(prompts[:8], generator=torch.Generator().manual_seed(0), **call).frames

        long_run = draw(wardrobe["scheduler"](), 40)
        if cache:
            pipeline.transformer.enable_cache(diffusers.FirstBlockCacheConfig(threshold=0.5))
        return [
            float(-10 * (draw(scheduler, 5) - long_run).square().flatten(1).mean(1).log10().mean())
            for scheduler in (fitted, wardrobe["scheduler"](3), wardrobe["scheduler"](5))
        ]

    return measure


@pytest.mark.parametrize(("size", "guidance"), [((24, 24), 4), ((24, 32), 6)])
def test_it_leads_the_stock_scheduler_at_equal_steps(psnr, size, guidance):
    ours, *stock = psnr(size, guidance, cache=False)
    assert ours > max(stock) + 2


def test_the_manuals_example_saves_and_loads_its_scheduler(root, monkeypatch):
    monkeypatch.chdir(root)
    example = runpy.run_path(root / "examples/python/faster_pipeline.py")
    assert example["pipeline"].scheduler.calibration.solver == example["scheduler"].calibration.solver
    assert example["image"].shape == (1, 3, 32, 32)


def test_under_a_cache_the_stock_scheduler_runs(psnr):
    with pytest.warns(UserWarning, match="the stock scheduler makes it"):
        ours, own, _ = psnr((24, 24), 4, cache=True)
    assert ours == pytest.approx(own)
