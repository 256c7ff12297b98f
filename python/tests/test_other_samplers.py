"""The Stepper on other people's tensors, k-diffusion's signature, and the C interface."""

import ctypes
import itertools
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

import chardiff
import chardiff.k_diffusion

SHAPE = (3, 4, 5)
NOISE = np.random.default_rng(0).standard_normal((128, *SHAPE), np.float32)


def predict(x, level):
    return 0.25 * level.alpha * x / (0.25 * level.alpha**2 + level.sigma**2)


MODEL = chardiff.Model(predict, SHAPE, predicts="x0")


def walk(x, solver, grid, network=predict, **options):
    stepper = chardiff.Stepper(solver, grid, predicts="x0", seed=0, **options)
    while not stepper.done:
        level = stepper.prepare(x)
        stepper.advance(x, network(torch.as_tensor(x).float(), level))
    return torch.as_tensor(x).float().numpy()


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: torch.tensor(NOISE).to(memory_format=torch.channels_last), 1e-5),
        (lambda: np.asfortranarray(NOISE), 1e-5),
        (lambda: NOISE.astype(np.float16), 5e-4),
        (lambda: torch.tensor(NOISE).half(), 5e-4),
        (lambda: torch.tensor(NOISE).bfloat16().to(memory_format=torch.channels_last), 4e-3),
    ],
)
def test_any_state_is_stepped_in_place_and_rounding_does_not_add_up(make, error):
    grid = chardiff.Grid(MODEL.schedule, 200)
    expected = chardiff.sample(MODEL, start=NOISE, solver="ddim", grid=grid)
    assert np.linalg.norm(walk(make(), "ddim", grid) - expected) < error * np.linalg.norm(expected)


class Remote(torch.Tensor):
    """A tensor that says it is on another device, and whose memory NumPy cannot share."""

    device = torch.device("cuda")

    def cpu(self):
        return self.as_subclass(torch.Tensor).clone()

    def numpy(self):
        raise TypeError("can't convert a cuda tensor to numpy")


def test_a_state_on_another_device_is_copied_back():
    x, grid = torch.tensor(NOISE).as_subclass(Remote), chardiff.Grid(MODEL.schedule, 5)
    stepper = chardiff.Stepper("unipc-2", grid, predicts="x0")
    while not stepper.done:
        stepper.advance(x, predict(x, stepper.prepare(x)))
    np.testing.assert_allclose(x.cpu(), chardiff.sample(MODEL, start=NOISE, grid=grid), atol=1e-5)


@pytest.mark.parametrize(("solver", "form"), [("ddpm", "moments"), ("heun", "moments"), ("ddim", "exact")])
def test_the_stepper_applies_a_guide_as_sample_does(solver, form):
    grid, guide = chardiff.Grid(MODEL.schedule, 6), chardiff.Gradient(form)
    ours = walk(NOISE.copy(), solver, grid, guide=guide, model=MODEL if form == "exact" else None)
    np.testing.assert_allclose(
        ours, chardiff.sample(MODEL, start=NOISE, solver=solver, grid=grid, guide=guide), atol=1e-3
    )
    assert np.abs(ours - chardiff.sample(MODEL, start=NOISE, solver=solver, grid=grid)).max() > 1e-2


def test_the_stepper_takes_brownian_noise_and_refuses_what_it_cannot_do():
    grid = chardiff.Grid(MODEL.schedule, 6)
    expected = chardiff.sample(MODEL, start=NOISE, solver="ddpm", grid=grid, noise="brownian")
    np.testing.assert_allclose(walk(NOISE.copy(), "ddpm", grid, noise="brownian"), expected, atol=1e-5)
    with pytest.raises(chardiff.Error, match="'independent' or 'brownian'"):
        chardiff.Stepper("ddpm", grid, noise="pink")
    with pytest.raises(chardiff.Error, match="pass it as model="):
        chardiff.Stepper("ddim", grid, guide=chardiff.Gradient("exact"))
    with pytest.raises(chardiff.Error, match="at least 64 samples"):
        walk(NOISE[:8].copy(), "ddim", grid, guide=chardiff.Gradient())


def euler(model, x, sigmas, extra_args):
    for sigma, lower in itertools.pairwise(sigmas):
        x = x + (lower - sigma) * (x - model(x, sigma.expand(len(x)), **extra_args)) / sigma
    return x


@pytest.fixture(scope="module")
def example(root):
    return runpy.run_path(root / "examples/python/k_sampler.py")


def test_the_k_diffusion_sampler_beats_twice_its_calls_of_euler(example):
    model, x, extra = example["model"], example["noise"] * 14.6, {"cond": example["new_prompts"]}

    def karras(steps):
        return torch.cat([torch.linspace(14.6 ** (1 / 7), 0.03 ** (1 / 7), steps) ** 7, torch.zeros(1)])

    exact = euler(model, x, karras(1000), extra)
    assert (example["images"] - exact).std() < 0.5 * (euler(model, x, karras(10), extra) - exact).std()

    seen = []
    half = example["sample_fitted"](model, x.half(), karras(5), extra, seen.append)
    assert half.dtype == torch.float16
    assert (half - example["images"]).abs().max() < 0.05
    assert [each["i"] for each in seen] == list(range(5))
    assert set(seen[0]) == {"x", "i", "sigma", "sigma_hat", "denoised"}


def test_a_flow_model_in_k_diffusion_style():
    def model(x, sigma):
        sigma = sigma.reshape(-1, 1)
        return 0.25 * (1 - sigma) * x / (0.25 * (1 - sigma) ** 2 + sigma**2)

    sampler = chardiff.k_diffusion.sampler(
        chardiff.k_diffusion.calibrate(model, (8,), steps=3, flow=True, count=16)
    )
    noise = torch.tensor(NOISE.reshape(-1, 8))
    assert (sampler(model, noise, torch.linspace(1, 0, 4)) - 0.5 * noise).std() < 0.02


def test_the_k_diffusion_sampler_refuses_another_run(example, plane_calibration):
    arguments = example["model"], example["noise"]
    with pytest.raises(chardiff.Error, match="for 5 steps, but sigmas has 3"):
        example["sample_fitted"](*arguments, torch.linspace(14.6, 0, 4))
    with pytest.raises(chardiff.Error, match=r"whole run, from sigma 14\.6 to 0, not 3 to 0"):
        example["sample_fitted"](*arguments, torch.linspace(3, 0, 6))
    with pytest.raises(chardiff.Error, match="not for a model of sigma"):
        chardiff.k_diffusion.sampler(plane_calibration)
    with pytest.raises(chardiff.Error, match="pass sigma_min="):
        chardiff.k_diffusion.calibrate(example["model"], (4,), steps=5)


@pytest.fixture(scope="module")
def programs(root):
    return Path(os.environ.get("CHARDIFF_BIN", root / "build/bin"))


SIGNS = chardiff.Model(lambda x, level: np.tanh(level.alpha * x / level.sigma**2), (1, 6, 10), predicts="x0")


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (SIGNS, {"count": 16}),
        (SIGNS.clipped(0.9), {"count": 16}),
        (SIGNS, {"count": 256, "solver": "ddpm", "validate": False, "sketch": True}),
    ],
)
def test_a_c_program_gives_the_same_samples(tmp_path, programs, model, options):
    sketch = chardiff.sketch(np.sign(NOISE).reshape(-1, 1, 6, 10)) if options.get("sketch") else None
    calibration = chardiff.calibrate(model, steps=4, **{**options, "sketch": sketch})
    calibration.save(tmp_path / "calibration")
    NOISE.tofile(tmp_path / "noise")
    subprocess.run([programs / "c_loop", "calibration", "noise", "samples"], cwd=tmp_path, check=True)
    expected = chardiff.sample(model, start=NOISE.reshape(128, -1), calibration=calibration)
    assert np.abs(np.fromfile(tmp_path / "samples", np.float32) - expected.ravel()).mean() < 1e-4


def test_the_c_interface_reports_its_errors(tmp_path, programs, plane_calibration):
    c = ctypes.CDLL(programs.parent / "lib/libchardiff.so")
    c.chardiff_error.restype = ctypes.c_char_p
    c.chardiff_load.restype = c.chardiff_begin.restype = ctypes.POINTER(ctypes.c_char)
    size, x, level = ctypes.c_size_t, (ctypes.c_float * 2)(), (ctypes.c_double * 3)()

    def refused(result, words):
        assert result == -1 or (not isinstance(result, int) and not result)
        assert words in c.chardiff_error().decode()

    refused(c.chardiff_load(bytes(tmp_path / "missing")), "missing: cannot be read")
    plane_calibration.save(tmp_path / "calibration")
    calibration = c.chardiff_load(bytes(tmp_path / "calibration"))
    refused(c.chardiff_begin(calibration, x, size(1), size(3), None, size(0)), "for the shape (2)")
    refused(c.chardiff_begin(calibration, x, size(1), size(2), b"sound", size(0)), "sound")
    refused(c.chardiff_begin(calibration, None, size(1), size(2), None, size(0)), "x is NULL")
    run = c.chardiff_begin(calibration, x, size(1), size(2), None, size(0))
    c.chardiff_free(calibration)
    refused(c.chardiff_advance(run, x, x), "prepare() first")
    assert c.chardiff_prepare(run, x, level) == 1
    assert level[1] == plane_calibration.grid.levels[0].sigma
    refused(c.chardiff_advance(run, x, (ctypes.c_float * 2)(0, np.nan)), "the model's output")
    assert c.chardiff_advance(run, x, (ctypes.c_float * 2)()) == 0
    c.chardiff_end(run)
