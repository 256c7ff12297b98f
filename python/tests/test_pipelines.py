"""`calibrate(pipeline, steps)` on each kind of pipeline."""

import copy
import functools
import pickle

import accelerate
import diffusers as d
import numpy as np
import pytest
import torch
from tiny_pipelines import (
    KINDS,
    calibrate,
    calibrated,
    conditions,
    count_calls,
    errors,
    level,
    long_run,
    make,
    run,
    runs_as_stock,
    same_noise,
)

import chardiff
import chardiff.diffusers
from chardiff.diffusers import CalibratedScheduler
from chardiff.diffusers._layout import Layout


@pytest.mark.parametrize("name", KINDS)
def test_new_prompts_end_twice_as_near_their_long_runs_in_as_many_calls(name):
    pipeline, scheduler = calibrated(name)
    new = conditions(name, 8, seed=1)
    ours, stock = errors(pipeline, scheduler, **new)
    assert ours < 0.5 * stock
    calls = count_calls(getattr(pipeline, "unet", None) or pipeline.transformer)
    run(pipeline, scheduler, 5, **new)
    assert len(calls) == (10 if name in ("Qwen-Image", "Wan", "Lumina 2") else 5)  # Those guide in two calls.


@pytest.mark.parametrize("name", [name for name in KINDS if name != "Playground"])  # That is SDXL's.
def test_a_real_network_is_called_as_its_pipeline_calls_it(name):
    pipeline = make(name, exact=False)
    scheduler = calibrate(pipeline, 3, count=8, **conditions(name, 8, seed=0))
    new = conditions(name, 2, seed=1)
    ours, stock = errors(pipeline, scheduler, 3, long_run(pipeline, 50, **new), **new)
    assert ours < stock or ours < 0.02


@pytest.mark.parametrize("name", KINDS)
def test_half_precision_keeps_the_gain(name):
    # bfloat16 is the coarser. The first two pipelines cannot turn it into pixels.
    dtype = torch.float16 if name in ("DDPM", "DDIM", "Stable Diffusion", "SD3") else torch.bfloat16
    pipeline = make(name).to(dtype=dtype)
    scheduler = calibrate(pipeline, validate=name in ("SD3", "Flux"), **conditions(name, 32, 0, dtype))
    with same_noise():  # A long run in half precision would gather rounding.
        truth = long_run(make(name), **conditions(name, 8, 1))
        ours, stock = errors(pipeline, scheduler, truth=truth, **conditions(name, 8, 1, dtype))
    assert ours < 0.5 * stock


def compiled(pipeline):
    pipeline.transformer = torch.compile(pipeline.transformer, backend="eager")


def subclassed(pipeline):
    pipeline.scheduler = type("Mine", (type(pipeline.scheduler),), {}).from_config(pipeline.scheduler.config)


CHANGES = {
    "compiled": compiled,
    "scheduler subclass": subclassed,
    "layerwise cast": lambda pipeline: pipeline.transformer.enable_layerwise_casting(
        torch.bfloat16, torch.float32, (), ()
    ),
    "offloaded": lambda pipeline: accelerate.cpu_offload(pipeline.transformer, "cpu"),
    "model offloaded": lambda pipeline: pipeline.enable_model_cpu_offload(device="cpu"),
}


@functools.cache
def run_after(change, alone):
    given, new = conditions("SD3", 8, 0), conditions("SD3", 2, 1)
    pipeline = make("SD3", exact=False)
    pipeline.transformer.bfloat16().float()
    if change:
        CHANGES[change](pipeline)
    inputs, without = (
        {
            "encoder_hidden_states": given[f"{no}prompt_embeds"],
            "pooled_projections": given[f"{no}pooled_prompt_embeds"],
        }
        for no in ("", "negative_")
    )
    own = {
        "scheduler": pipeline.scheduler,
        "inputs": inputs,
        "unconditional": without,
        "guidance_scale": 3,
        "shape": (4, 8, 12),
        "choose": True,
    }
    scheduler = calibrate(
        pipeline.transformer if alone else pipeline,
        2,
        count=8,
        **(own if alone else given),
    )
    return run(pipeline, scheduler, 2, **new)


@pytest.mark.parametrize("alone", [False, True], ids=["pipeline", "network"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_wrapped_network_or_scheduler_gives_the_same_run(change, alone):
    torch.testing.assert_close(run_after(None, alone), run_after(change, alone), atol=1e-3, rtol=1e-3)


def test_a_network_whose_pipeline_has_conventions_of_its_own_is_refused_alone():
    pipeline = make("Flux")
    with pytest.raises(chardiff.Error, match=r"use calibrate\(pipeline"):
        calibrate(pipeline.transformer, scheduler=pipeline.scheduler, choose=True)


def test_a_guidance_scale_of_zero_is_run_as_the_pipeline_runs_it():
    pipeline = make("SDXL")
    scheduler = calibrate(pipeline, **conditions("SDXL", 32, 0) | {"guidance_scale": 0})
    ours, stock = errors(pipeline, scheduler, **conditions("SDXL", 8, 1) | {"guidance_scale": 1})
    assert ours < 0.5 * stock


def test_several_step_counts_share_their_long_runs():
    pipeline, alone = calibrated("Flux")
    scheduler = calibrate(pipeline, [3, 5, 8], validate=True, **conditions("Flux", 32, 0))
    new = conditions("Flux", 8, 1)
    torch.testing.assert_close(run(pipeline, scheduler, 5, **new), run(pipeline, alone, 5, **new))
    for steps in (3, 8):
        ours, stock = errors(pipeline, scheduler, steps, **new)
        assert ours < 0.5 * stock
    apart = sum(
        calibrate(pipeline, steps, validate=True, **conditions("Flux", 32, 0)).calibration.model_evaluations
        for steps in (3, 8)
    )
    assert (
        scheduler.calibration.model_evaluations <= apart + alone.calibration.model_evaluations - 2 * 32 * 32
    )


def test_a_cache_folder_outlives_the_pipeline_and_knows_its_prompts(tmp_path):
    def cost(steps, seed, **options):
        return calibrate(
            make("SD3"), steps, **conditions("SD3", 32, seed), **options
        ).calibration.model_evaluations

    cost(3, 0, cache=tmp_path)
    assert cost(4, 0, cache=tmp_path) < cost(4, 0) - 32 * 23
    assert cost(4, 1, cache=tmp_path) >= cost(4, 1)


@pytest.mark.parametrize("name", ["SDXL", "SD3"])
def test_a_callback_sees_the_stock_scale_and_its_edits_carry_on(name):
    pipeline, scheduler = calibrated(name)
    new = conditions(name, 8, 1)

    def edit(pipeline, step, time, values):
        """Holds half of each sample on the path to a known picture."""
        following = pipeline.scheduler.timesteps[step + 1 : step + 2]
        alpha, sigma = level(KINDS[name].scheduler, float(following)) if len(following) else (1, 0)
        known = (alpha * 0.6 + sigma * 0.1) / (alpha if name == "SDXL" else 1)
        return {"latents": torch.where(torch.arange(12) < 6, values["latents"], known).float()}

    ours, stock = errors(pipeline, scheduler, callback_on_step_end=edit, **new)
    assert ours < 0.5 * stock
    spreads = []
    run(
        pipeline,
        scheduler,
        5,
        callback_on_step_end=lambda *given: spreads.append(given[3]["latents"].std()) or {},
        **new,
    )
    assert spreads[0] > 0.9 * scheduler.sigmas[1]


@pytest.mark.parametrize("name", KINDS)
def test_a_step_count_that_was_not_fitted_runs_the_stock_scheduler(name):
    runs_as_stock(*calibrated(name), 6, **conditions(name, 2, 1))


def test_levels_of_the_callers_own_run_the_stock_scheduler():
    runs_as_stock(*calibrated("Flux"), 5, sigmas=[1, 0.9, 0.8, 0.7, 0.1], **conditions("Flux", 2, 1))


@pytest.mark.parametrize("name", ["SDXL", "SD3", "Flux", "Wan", "CogVideoX"])
@pytest.mark.parametrize(
    "changes",
    [
        {"height": 96, "width": 64},
        {"height": 128, "width": 160},
        {"guidance_scale": 1.5},
        {"guidance_scale": np.float32(6)},
    ],
)
def test_another_size_or_guidance_is_served(name, changes):
    ours, stock = errors(*calibrated(name), **conditions(name, 4, 1) | changes)
    assert ours < 0.5 * stock


def test_tokens_are_seen_in_the_rows_of_their_picture():
    torch.manual_seed(0)
    layout = Layout((24, 16), 1, (4, 6))
    for size in ((6, 4), (16, 16), (10, 36), (48, 20)):
        picture = torch.nn.functional.interpolate(torch.randn(1, 16, 3, 3), size, mode="bicubic")
        assert layout.like(picture.flatten(2).mT).seen == (16, *size)


def test_what_cannot_be_calibrated_is_refused_before_any_long_run():
    for message, (name, changes) in {
        "no argument named guidance": ("SDXL", {"guidance": 3}),
        "eta must be 0": ("DDIM", {"eta": 1.0}),
        "class_labels is empty": ("DiT", {"class_labels": []}),
        "the sigmas or timesteps make 3": ("Flux", {"sigmas": [1, 0.6, 0.3]}),
        r"sketch latents.movedim\(2, 1\).reshape\(-1, 16, \d, \d\)": (
            "Flux",
            {"sketch": chardiff.sketch(torch.randn(64, 4, 8, 12))},
        ),
        "steps=N": ("SD3", {"num_inference_steps": 5}),
        "distilled model": ("SDXL", {"scheduler": d.LCMScheduler()}),
        "more than the state and the timestep": ("Lumina 2", {"cfg_trunc_ratio": 0.5}),
    }.items():
        pipeline = make(name)
        calls = count_calls(getattr(pipeline, "unet", None) or pipeline.transformer)
        with pytest.raises(chardiff.Error, match=message):
            calibrate(pipeline, **conditions(name, 8, 0) | changes)
        assert len(calls) <= 80


@pytest.mark.parametrize("name", ["DDIM", "Flux"])
def test_a_pipeline_is_saved_loaded_and_copied_with_all_its_calibrations(name, tmp_path):
    pipeline, new = make(name, exact=False), conditions(name, 2, 1)
    pipeline.scheduler = calibrate(pipeline, [2, 3], count=8, **conditions(name, 8, 0))
    pipeline.save_pretrained(tmp_path)
    absent = {key: None for key, value in pipeline.components.items() if value is None}
    loaded = type(pipeline).from_pretrained(tmp_path, **absent)
    ours = pipeline.scheduler
    copies = (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)), type(ours).from_config(ours.config))
    for other in (loaded.scheduler, type(pipeline)(**pipeline.components).scheduler, *copies):
        for steps in (2, 3):
            torch.testing.assert_close(run(loaded, other, steps, **new), run(pipeline, ours, steps, **new))
    assert type(ours.scheduler).from_config(ours.config).config == ours.scheduler.config
    CalibratedScheduler(ours.calibrations[0], ours).save_pretrained(tmp_path / "scheduler")
    assert len(CalibratedScheduler.from_pretrained(tmp_path, "scheduler").calibrations) == 1


def test_a_pipeline_whose_timesteps_do_not_follow_its_sigmas_is_refused():
    class Unshifted(d.FlowMatchEulerDiscreteScheduler):
        def set_timesteps(self, num_inference_steps=None, device=None):
            super().set_timesteps(num_inference_steps, device)
            self.timesteps = torch.linspace(1000, 200, num_inference_steps)

    with pytest.raises(chardiff.Error, match="not proportional"):
        calibrate(make("SD3", scheduler=Unshifted(shift=3.0)), **conditions("SD3", 8, 0))


def test_a_pipeline_that_swaps_its_attention_is_left_as_it_was():
    pipeline = make("Stable Diffusion", exact=False, pipeline="StableDiffusionPAGPipeline")
    before, given = pipeline.unet.attn_processors, conditions("Stable Diffusion", 8, 0)
    scheduler = calibrate(pipeline, 2, count=8, pag_scale=3.0, **given)
    assert pipeline.unet.attn_processors == before
    assert run(pipeline, scheduler, 2, pag_scale=3.0, **given).isfinite().all()


@pytest.mark.parametrize("nets", [1, 2])
def test_a_list_of_control_images_is_one_for_each_prompt_or_for_each_net(nets):
    net = d.ControlNetModel.from_unet(
        make("Stable Diffusion", exact=False).unet, conditioning_embedding_out_channels=(2, 2, 2, 2)
    )
    pipeline = make(
        "Stable Diffusion",
        pipeline="StableDiffusionControlNetPipeline",
        controlnet=net if nets == 1 else [net, net],
    )
    seen = set()
    net.register_forward_pre_hook(
        lambda net, given, named: seen.update(named["controlnet_cond"][:, 0, 0, 0].tolist()), with_kwargs=True
    )
    images = [torch.full((1, 3, 64, 96), value) for value in (0.25, 0.5)]
    calibrate(pipeline, 2, count=8, image=images, **conditions("Stable Diffusion", 8, 0))
    assert seen == {0.25, 0.5}


def test_a_sketch_gives_a_scheduler_that_serves_the_default_call():
    pipeline = make("DDIM")
    data = (
        0.6 * torch.randn(4096, 3, 8, 8).sign()
        + 0.3 * torch.randn(4096, 3, 8, 8)
        + 0.2 * torch.sin(torch.linspace(1, 6, 192)).reshape(3, 8, 8)
    )
    scheduler = calibrate(pipeline, sketch=chardiff.sketch(data), count=256, validate=False)
    assert scheduler.calibration.solver.settings["eta"] > 0
    ours, stock = (
        run(pipeline, each, 5, batch_size=512).permute(0, 3, 1, 2) for each in (scheduler, pipeline.scheduler)
    )
    real = (data / 2 + 0.5).clamp(0, 1)
    assert chardiff.sliced_wasserstein(ours, real) < chardiff.sliced_wasserstein(stock, real)
