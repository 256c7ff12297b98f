"""A calibrated scheduler's step, in a loop of one's own and on a device."""

import diffusers as d
import numpy as np
import pytest
import torch
from tiny_pipelines import (
    calibrate,
    calibrated,
)
from torch._subclasses.fake_tensor import FakeTensorMode

import chardiff
import chardiff.diffusers
from chardiff.diffusers import CalibratedScheduler


def own_loop(scheduler, x, step=None):
    scheduler.set_timesteps(5, device=x.device)
    for time in scheduler.timesteps:
        x = (step or scheduler.step)(0.5 * scheduler.scale_model_input(x, time), time, x).prev_sample
    return x


def plain_winner():
    """A calibration that kept a plain solver."""
    schedule = chardiff.Schedule.flow(1000)
    model = chardiff.Model(lambda x, level: x / 2, (4, 8, 12), predicts="flow", schedule=schedule)
    with pytest.warns(UserWarning, match="nothing to teach"):
        calibration = chardiff.calibrate(model, steps=40, count=8)
    assert calibration.solver.name == "unipc"
    return model, calibration, CalibratedScheduler(calibration, d.FlowMatchEulerDiscreteScheduler())


@pytest.mark.parametrize("name", ["SDXL", "Flux", "CogVideoX"])
def test_a_step_never_leaves_the_device_and_compiles_whole(name):
    scheduler = calibrated(name)[1]
    x = torch.randn(2, *chardiff.diffusers._plan.Plan.of(scheduler.calibration).layout.shape)
    assert own_loop(scheduler, x.to("meta", torch.bfloat16)).is_meta  # Any read of a value would fail.
    with FakeTensorMode() as mode:
        assert own_loop(scheduler, mode.from_tensor(x)).shape == x.shape
    torch.compiler.reset()
    step = torch.compile(scheduler.step, fullgraph=True, backend="eager")
    if name == "Flux":  # A compiled step cannot look for the tokens' rows, so these show the calibration's.
        rows, columns = chardiff.diffusers._plan.Plan.of(scheduler.calibration).layout.positions
        x = (x[:, None, :columns] + 0.1 * torch.randn(2, rows, 1, 16).cumsum(1)).flatten(1, 2)
    torch.testing.assert_close(own_loop(scheduler, x, step), own_loop(scheduler, x))


def test_a_plain_solver_also_stays_on_the_device():
    model, calibration, scheduler = plain_winner()
    noise = torch.randn(2, 4, 8, 12)
    results = []
    torch.compiler.reset()
    for x, step in (
        (noise, torch.compile(scheduler.step, fullgraph=True, backend="eager")),
        (noise.to("meta"), scheduler.step),
    ):
        scheduler.set_timesteps(40, device=x.device)
        for time in scheduler.timesteps:
            x = step(x / 2, time, x).prev_sample
        results.append(x)
    np.testing.assert_allclose(
        results[0], chardiff.sample(model, start=noise, calibration=calibration), atol=1e-4
    )
    assert results[1].is_meta


@pytest.mark.parametrize("shape", [(3, 7, 10), (2, 3, 4, 6), (5, 130), (1, 140, 3), (150,)])
@pytest.mark.parametrize("thresholding", [False, True])
def test_the_device_applies_a_table_as_the_library_does(shape, thresholding):
    stock = d.DDPMScheduler(prediction_type="v_prediction", thresholding=thresholding, sample_max_value=1.5)

    def network(x, time):
        return torch.tanh(x + x.roll(1, -1)) * (time / 1000 - 0.5) + 0.1

    model = chardiff.Model(lambda x, level: network(x, level.time), shape, predicts="v", device="cpu")
    model = model.clipped(1.5, 0.995) if thresholding else model.clipped()
    calibration = chardiff.calibrate(model, steps=4, count=16, validate=False)
    scheduler = CalibratedScheduler(calibration, stock)
    x = noise = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    x[2] += 30  # So unusual that it takes the tied weights.
    for time in scheduler.timesteps:
        x = scheduler.step(network(x, time), time, x).prev_sample
    expected = chardiff.sample(model, start=noise, solver=calibration.solver, grid=calibration.grid)
    np.testing.assert_allclose(x, expected, atol=2e-3)


def test_a_loop_that_skips_the_start_is_refused_unless_the_fit_had_none():
    pipeline, scheduler = calibrated("DDPM")
    x = torch.zeros(1, 3, 8, 8)
    scheduler.set_timesteps(5)
    with pytest.raises(chardiff.Error, match="start=False"):
        scheduler.step(x, scheduler.timesteps[0], x)
    scheduler = calibrate(pipeline, start=False)
    assert scheduler.step(x, scheduler.timesteps[0], x).prev_sample.isfinite().all()
