"""The one line on a trained text-to-image pipeline."""

import contextlib
import functools
import random
import runpy
from unittest import mock

import diffusers
import pytest
import torch

import chardiff.diffusers


@pytest.fixture(scope="module")
def example(root):
    """The manual's, which fits 5 steps at 32 x 32."""
    unchecked = functools.partial(chardiff.diffusers.calibrate, validate=False)  # The demo runs the check.
    with contextlib.chdir(root), mock.patch("chardiff.diffusers.calibrate", unchecked):
        return runpy.run_path("examples/python/faster_pipeline.py")


@pytest.fixture(scope="module")
def psnr(example):
    """In a setting: that of the example's fit, then those of the stock scheduler at two shifts."""
    wardrobe, fitted = example["wardrobe"], example["scheduler"]
    unseen = [prompt for k, prompt in enumerate(wardrobe.PROMPTS) if k % 7]
    pipeline, prompts = wardrobe.pipeline(), random.Random(0).sample(unseen, 8)

    def measure(size, guidance, cache):
        def draw(scheduler, steps):
            pipeline.scheduler = scheduler
            call = {"guidance_scale": guidance, "num_inference_steps": steps, **wardrobe.arguments(*size)}
            return pipeline(prompts, generator=torch.Generator().manual_seed(0), **call).frames

        long_run = draw(wardrobe.scheduler(), 40)
        if cache:
            pipeline.transformer.enable_cache(diffusers.FirstBlockCacheConfig(threshold=0.5))
        return [
            float(-10 * (draw(scheduler, 5) - long_run).square().flatten(1).mean(1).log10().mean())
            for scheduler in (fitted, wardrobe.scheduler(3), wardrobe.scheduler(5))
        ]

    return measure


@pytest.mark.parametrize(("size", "guidance"), [((24, 24), 4), ((24, 32), 6)])
def test_it_leads_the_stock_scheduler_at_equal_steps(psnr, size, guidance):
    ours, *stock = psnr(size, guidance, cache=False)
    assert ours > max(stock) + 2


def test_the_manuals_example_saves_and_loads_its_scheduler(example):
    assert example["pipeline"].scheduler.calibration.solver == example["scheduler"].calibration.solver
    assert example["image"].shape == (1, 3, 32, 32)


def test_under_a_cache_the_stock_scheduler_runs(psnr):
    with pytest.warns(UserWarning, match="the stock scheduler makes it"):
        ours, own, _ = psnr((24, 24), 4, cache=True)
    assert ours == pytest.approx(own)
