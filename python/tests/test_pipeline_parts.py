"""Pipelines that run part of the way: image-to-image, inpainting and the refiner."""

import diffusers as d
import pytest
import torch
from tiny_pipelines import (
    KINDS,
    calibrate,
    calibrated,
    conditions,
    distance,
    errors,
    long_run,
    make,
    run,
    runs_as_stock,
    vae,
)

import chardiff
import chardiff.diffusers

IMAGE_PIPELINES = {
    "Stable Diffusion": "StableDiffusionImg2ImgPipeline",
    "SDXL": "StableDiffusionXLImg2ImgPipeline",
    "SD3": "StableDiffusion3Img2ImgPipeline",
}


def with_images(name, count, seed):
    """Prompts, and latents like the model's own."""
    arguments = conditions(name, count, seed)
    sized = {key: arguments.pop(key) for key in ("height", "width")}
    return arguments | {"image": long_run(make(name), 30, **conditions(name, count, seed + 10) | sized)}


@pytest.mark.parametrize("name", IMAGE_PIPELINES)
def test_image_to_image_gains_at_each_strength_that_was_asked_for(name):
    scheduler = type(KINDS[name].scheduler).from_config(
        KINDS[name].scheduler.config, timestep_spacing="trailing"
    )
    if name == "Stable Diffusion":
        scheduler = d.DDIMScheduler.from_config(scheduler.config, clip_sample=False)
    pipeline = make(name, pipeline=IMAGE_PIPELINES[name], vae=vae(), scheduler=scheduler)
    scheduler = calibrate(
        pipeline, 8, strength=[0.5, 0.75], validate=name == "SD3", **with_images(name, 32, 0)
    )
    new = with_images(name, 8, 1)
    for strength in (0.5, 0.75):
        ours, stock = errors(pipeline, scheduler, 8, strength=strength, **new)
        assert ours < 0.5 * stock
    for strength in (0.3, 1.0):
        runs_as_stock(pipeline, scheduler, 8, strength=strength, **new)
    whole = calibrate(pipeline, 8, strength=1.0, count=8, **with_images(name, 8, 0))
    runs_as_stock(pipeline, whole, 8, strength=0.5, **new)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("Stable Diffusion", "StableDiffusionInpaintPipeline"), ("SDXL", "StableDiffusionXLInpaintPipeline")],
)
def test_inpainting_gains_and_keeps_what_is_not_masked(name, kind):
    pipeline = make(name, pipeline=kind, vae=vae())
    torch.manual_seed(0)
    mask = (torch.arange(16) < 6).float().expand(1, 1, 8, 16)
    picture = {
        "image": torch.rand(1, 3, 8, 16),
        "mask_image": mask,
        "height": 8,
        "width": 16,
        "strength": 1.0,
    }
    scheduler = calibrate(pipeline, batch=32, **conditions(name, 32, 0) | picture)
    new = conditions(name, 8, 1) | picture
    ours, stock = errors(pipeline, scheduler, **new)
    assert ours < 0.5 * stock
    torch.testing.assert_close(
        *(run(pipeline, each, 5, **new)[..., 6:] for each in (scheduler, pipeline.scheduler))
    )


def test_a_base_run_hands_over_to_a_stock_refiner_or_a_calibrated_one():
    trailing = d.EulerDiscreteScheduler.from_config(
        KINDS["SDXL"].scheduler.config, timestep_spacing="trailing"
    )
    base = make("SDXL", scheduler=trailing)
    refiner = make("SDXL", pipeline="StableDiffusionXLImg2ImgPipeline", vae=vae(), scheduler=trailing)
    first = calibrate(base, 8, denoising_end=0.5, validate=True, **conditions("SDXL", 32, 0))
    second = calibrate(refiner, 8, denoising_start=0.5, **with_images("SDXL", 32, 0))
    new = conditions("SDXL", 8, 1)
    ours, stock = errors(base, first, 8, denoising_end=0.5, **new)
    assert ours < 0.5 * stock

    def both(one, other):
        latents = run(base, one, 8, denoising_end=0.5, **new)
        return distance(
            run(refiner, other, 8, denoising_start=0.5, **with_images("SDXL", 8, 1) | {"image": latents}),
            long_run(base, **new),
        )

    assert both(first, trailing) < both(trailing, trailing)
    assert both(first, second) < 0.5 * both(trailing, trailing)
    with pytest.raises(chardiff.Error, match="the same denoising_end"):
        run(*calibrated("SDXL"), 5, denoising_end=0.5, **new)
