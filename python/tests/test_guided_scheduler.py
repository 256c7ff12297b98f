"""`guided(scheduler)`: the data-free guide in a pipeline."""

import copy

import diffusers as d
import numpy as np
import pytest
import torch
from tiny_pipelines import FLOW, LATENT, conditions, distance, long_run, make, run

import chardiff
from chardiff.diffusers import guided

SCHEDULERS = {
    "Stable Diffusion": d.DDPMScheduler(clip_sample=False, timestep_spacing="trailing", **LATENT),
    "SDXL": d.EulerAncestralDiscreteScheduler(timestep_spacing="trailing", **LATENT),
    "Flux": d.FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
    "Wan": d.DPMSolverMultistepScheduler(algorithm_type="sde-dpmsolver++", solver_order=1, **FLOW),
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_the_values_are_distributed_more_as_a_long_runs(name):
    pipeline, given = make(name, scheduler=SCHEDULERS[name]), conditions(name, 16, 0)
    truth = long_run(pipeline, **given).flatten().sort()[0]
    ours, stock = (
        run(pipeline, each, 8, **given).flatten().sort()[0]
        for each in (guided(SCHEDULERS[name]), SCHEDULERS[name])
    )
    assert distance(ours, truth) < 0.75 * distance(stock, truth)


@pytest.mark.parametrize("kind", [d.DDIMScheduler, d.EulerDiscreteScheduler])
def test_it_makes_the_librarys_guided_run(kind):
    def network(x, time):
        alpha = chardiff.Schedule.discrete().at_time(float(time)).alpha
        return (x - alpha * np.tanh(alpha * x)) / np.sqrt(1 - alpha**2)

    scheduler = copy.deepcopy(
        guided(kind.from_config({"clip_sample": False, "timestep_spacing": "trailing"}))
    )
    scheduler.set_timesteps(5)
    noise = torch.randn(1, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    x = noise * scheduler.init_noise_sigma
    for time in scheduler.timesteps:
        output = network(scheduler.scale_model_input(x, time).numpy(), time)
        x = scheduler.step(torch.tensor(output).float(), time, x).prev_sample
    model = chardiff.Model(lambda x, level: network(x, level.time), (2, 8, 8))
    expected = chardiff.sample(
        model, start=noise, steps=5, solver="ddim", grid="trailing", guide=chardiff.Gradient()
    )
    np.testing.assert_allclose(x, expected, atol=2e-3)


def test_it_is_saved_as_the_stock_scheduler_and_leaves_others_alone(tmp_path):
    guided(guided(d.DDPMScheduler())).save_pretrained(tmp_path)
    assert d.DDPMScheduler.load_config(tmp_path)["_class_name"] == "DDPMScheduler"
    stock = d.UniPCMultistepScheduler()
    with pytest.warns(UserWarning, match="adds nothing to UniPC"):
        assert guided(stock) is stock
