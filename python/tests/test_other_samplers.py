"""The Stepper on other people's tensors, k-diffusion's signature, and the C interface."""

import contextlib
import ctypes
import itertools
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from tiny_pipelines import conditions, make

import chardiff
import chardiff.diffusers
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


@pytest.mark.parametrize(
    ("solver", "form"), [("ddpm", "moments"), ("predictor-corrector", "moments"), ("ddim", "exact")]
)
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
        walk(NOISE[:8].copy(), "ddim", grid, guide=chardiff.Gradient("exact"), model=MODEL)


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


@pytest.mark.parametrize("told", [{"flow": True}, {"sigma_min": 0.001, "sigma_max": 1}])
def test_a_flow_model_in_k_diffusion_style(told):
    def model(x, sigma):
        sigma = sigma.reshape(-1, 1)
        return 0.25 * (1 - sigma) * x / (0.25 * (1 - sigma) ** 2 + sigma**2)

    sampler = chardiff.k_diffusion.sampler(
        chardiff.k_diffusion.calibrate(model, (8,), steps=3, count=16, **told)
    )
    noise = torch.tensor(NOISE.reshape(-1, 8))
    assert (sampler(model, noise, torch.linspace(1, 0, 4)) - 0.5 * noise).std() < 0.02


def test_the_k_diffusion_sampler_serves_other_runs_and_other_guidance(example):
    model, x, prompts = example["model"], example["noise"], example["new_prompts"]
    for top, steps, scale in ((14.6, 8, 1), (3, 5, 1), (14.6, 5, 3)):
        short, long = (top * torch.linspace(1, 0, count + 1) ** 3 for count in (steps, 500))
        extra = {"cond": scale * prompts}
        with pytest.warns(UserWarning, match="UniPC takes them") if scale == 1 else contextlib.nullcontext():
            ours = example["sample_fitted"](model, top * x, short, extra)
        exact = euler(model, top * x, long, extra)
        plain = (euler(model, top * x, short, extra) - exact).std()
        assert (ours - exact).std() < (1.1 if scale == 1 else 0.5) * plain
    with pytest.raises(chardiff.Error, match="pass sigma_min="):
        chardiff.k_diffusion.calibrate(model, (4,), steps=5, sigma_max=80)


def test_the_k_diffusion_sampler_stays_on_the_device(example):
    x, prompts = example["noise"].to("meta"), example["new_prompts"].to("meta")
    assert example["sample_fitted"](example["model"], x, example["sigmas"], {"cond": prompts}).is_meta


@pytest.mark.parametrize("maps", [False, True])
def test_a_calibration_on_another_scale_runs_in_the_k_diffusion_sampler(plane, plane_calibration, maps):
    model = plane.model()
    calibration = plane_calibration if maps else chardiff.calibrate(model, steps=4, count=64)

    def denoise(x, sigma):
        level = model.schedule.at_ratio(float(sigma[0]))
        return torch.tensor(model.denoise(level.alpha * x, level))

    noise, sigmas = torch.tensor(NOISE.reshape(-1, 2)), chardiff.k_diffusion.sigmas(calibration)
    ours = chardiff.k_diffusion.sampler(calibration)(denoise, sigmas[0] * noise, sigmas)
    assert np.abs(ours.numpy() - chardiff.sample(model, start=noise, calibration=calibration)).mean() < 1e-3


def test_a_calibration_from_python_runs_in_the_command(root, command, tmp_path):
    path = root / "examples/models/fashion/unet.onnx"
    session = onnxruntime.InferenceSession(path)
    state, time = (each.name for each in session.get_inputs())

    def network(x, level):
        return session.run(None, {state: x, time: np.full(len(x), level.time, np.float32)})[0]

    model = chardiff.Model(network, (1, 28, 28), predicts="v")
    calibration = chardiff.calibrate(model, steps=2, count=8, validate=False)
    calibration.save(tmp_path / "fitted")
    command("sample", model=path, calibration=tmp_path / "fitted", count=4, seed=1, out=tmp_path / "x.npy")
    expected = chardiff.sample(model, 4, calibration=calibration, seed=1)
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), expected, atol=1e-3)
    assert np.abs(expected).max() < 2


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
    refused(c.chardiff_advance(run, x, x), "prepare() first")
    c.chardiff_end(run)


def test_the_c_interface_checks_the_order_of_values_and_serves_other_sizes(tmp_path, programs):
    c = ctypes.CDLL(programs.parent / "lib/libchardiff.so")
    c.chardiff_error.restype = ctypes.c_char_p
    for function in (c.chardiff_load, c.chardiff_begin, c.chardiff_begin_shaped):
        function.restype = ctypes.POINTER(ctypes.c_char)
    given = conditions("Flux", 8, 0)
    fitted = chardiff.diffusers.calibrate(
        make("Flux"), steps=2, count=8, validate=False, progress=False, **given
    )
    fitted.calibration.save(tmp_path / "calibration")
    calibration, size, x = (
        c.chardiff_load(bytes(tmp_path / "calibration")),
        ctypes.c_size_t,
        (ctypes.c_float * 999)(),
    )

    def begin(*shape):
        return c.chardiff_begin_shaped(calibration, x, size(1), size(3), (size * 3)(*shape), None, size(0))

    assert not c.chardiff_begin(calibration, x, size(1), size(384), None, size(0))
    assert b"call chardiff_begin_shaped" in c.chardiff_error()
    assert not begin(4, 8, 12)
    assert b"latent (24, 16), with axis 1 moved first" in c.chardiff_error()
    for run in (begin(*fitted.calibration.shape), begin(16, 7, 5)):
        assert run
        c.chardiff_end(run)
    c.chardiff_free(calibration)
