import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch

import chardiff
from chardiff import Gradient, Grid, Model, Schedule, Solver

SPREAD = 0.5


def noise_of_gaussian(x, level):
    return level.sigma * x / ((level.alpha * SPREAD) ** 2 + level.sigma**2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("device", [None, "cpu"])
def test_a_gaussian_flows_to_its_closed_form(dtype, device):
    def predict(x, level):
        assert isinstance(x, torch.Tensor if device else np.ndarray)
        assert np.asarray(x).dtype == dtype
        assert x.shape[1:] == (2, 3)
        assert len(x) <= 4
        assert torch.is_grad_enabled() == (device is None)
        return noise_of_gaussian(x, level)

    start = np.random.default_rng(0).normal(size=(10, 2, 3))
    samples = chardiff.sample(
        Model(predict, (2, 3), dtype=dtype, device=device, batch=4), start=start, steps=100
    )
    np.testing.assert_allclose(samples, (SPREAD * start).astype(dtype), rtol=5e-3, strict=True)


def test_ranges_of_samples_make_up_one_run():
    firsts = set()
    model = Model(lambda x, query: firsts.add(query.first) or noise_of_gaussian(x, query), 3)
    parts = [chardiff.sample(model, 4, solver="ddpm", seed=5, first=first) for first in (0, 4)]
    np.testing.assert_allclose(
        np.concatenate(parts), chardiff.sample(model, 8, solver="ddpm", seed=5), atol=1e-6
    )
    assert firsts == {0, 4}
    assert not np.allclose(parts[0], chardiff.sample(model, 4, solver="ddpm", seed=6))


def test_inversion_and_a_start_from_data(plane):
    model, data = plane.model(dtype=np.float64), plane.draw(50)
    noise = chardiff.invert(model, data, steps=100)
    np.testing.assert_allclose(chardiff.sample(model, start=noise, steps=100), data, atol=0.02)
    near = chardiff.sample(model, data=data, grid=Grid(model.schedule, 50).tail(0.05))
    assert 0 < abs(near - data).max() < 0.2


def test_arrays_given_to_callables_are_theirs():
    kept, seen = [], []

    def predict(x, level):
        kept.append((x, x.copy()))
        return noise_of_gaussian(x, level)

    def scribble(x, level):
        output = noise_of_gaussian(x, level)
        x[:] = np.nan
        return output

    samples = chardiff.sample(Model(predict, 3), 100, steps=4, observer=seen.append)
    np.testing.assert_array_equal(chardiff.sample(Model(scribble, 3), 100, steps=4), samples)
    for x, copy in kept:
        np.testing.assert_array_equal(x, copy)
    assert [progress.step for progress in seen] == [0, 1, 2, 3]
    np.testing.assert_array_equal(seen[0].x, kept[1][0])
    np.testing.assert_array_equal(seen[-1].x, samples)


@pytest.mark.parametrize("form", ["moments", "exact"])
def test_the_data_free_guide_helps(plane, form):
    plain, guided = (
        chardiff.sample(plane.model(), 4096, steps=10, solver="ddpm", guide=guide)
        for guide in (None, Gradient(form))
    )
    data = plane.draw(4096)
    assert chardiff.sliced_wasserstein(guided, data) < 0.9 * chardiff.sliced_wasserstein(plain, data)


def test_a_pullback_replaces_the_finite_difference():
    calls = []

    def pullback(x, level, v):
        calls.append(level)
        return noise_of_gaussian(v, level)

    exact, differenced = (
        chardiff.sample(
            Model(noise_of_gaussian, 2, dtype=np.float64, pullback=own),
            512,
            steps=4,
            solver="ddim",
            guide=Gradient("exact"),
        )
        for own in (pullback, None)
    )
    assert calls
    np.testing.assert_allclose(exact, differenced, atol=1e-6)


def test_drift_shows_long_steps(plane, plane_calibration):
    def worst(**run):
        return max(entry.times_chance for entry in chardiff.drift(plane.model(), 4096, **run))

    assert worst(steps=40) < 3
    assert worst(steps=5, solver="ddim") > 3 * worst(calibration=plane_calibration) > 0


def test_clipping_and_classifier_free_guidance_act_on_the_estimate():
    one, three = (Model(lambda x, level, c=c: np.full_like(x, c), 2, predicts="x0") for c in (1, 3))
    level = one.schedule.at_ratio(1)
    guided = three.classifier_free(one, scale=2)
    assert guided.denoise([[0, 0]], level).tolist() == [[5, 5]]
    assert guided.clipped(4).denoise([[0, 0]], level).tolist() == [[4, 4]]


@pytest.mark.parametrize("solver", ["unipc-3", "heun", Solver("ddim", eta=0.5)], ids=str)
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_stepping_by_hand_is_the_same_run(solver, wrap, dtype):
    model = Model(noise_of_gaussian, 3, dtype=dtype, schedule=Schedule.ve())
    grid = Grid(model.schedule, 6, "karras", sigma_max=5)
    noise = np.random.default_rng(0).normal(size=(5, 3)).astype(dtype)
    x, stepper = wrap(grid.start_scale * noise), chardiff.Stepper(solver, grid, seed=3)
    while not stepper.done:
        stepper.advance(x, noise_of_gaussian(x, stepper.prepare(x)))
    expected = chardiff.sample(model, start=noise, solver=solver, grid=grid, seed=3)
    np.testing.assert_allclose(x, expected, atol=1e-5)


@pytest.mark.parametrize("kind", [ZeroDivisionError, KeyboardInterrupt])
def test_the_callables_own_exception_comes_through(kind):
    error = kind("mine")

    def predict(x, level):
        raise error

    for run in (lambda model: chardiff.sample(model, 4), lambda model: chardiff.calibrate(model, count=256)):
        with pytest.raises(kind) as caught:
            run(Model(predict, 2))
        assert caught.value is error


ENDLESS = """
import os, signal, sys, threading
import numpy as np
import chardiff

model = chardiff.Mixture([1], [[0, 0]], [np.eye(2)]).model()
grid, x = chardiff.Grid(model.schedule, 50_000), np.ones((2_000_000, 1), np.float32)
signal.signal(signal.SIGINT, signal.default_int_handler)
go = threading.Event()
threading.Thread(target=lambda: go.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
sys.setswitchinterval(1000)  # The other thread now runs only if the GIL is released.
go.set()
try:
    {call}
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    "call",
    [
        "chardiff.sample(model, 2_000_000, grid=grid)",
        "chardiff.calibrate(model, grid=grid, solver='ddim', count=2_000_000)",
        "chardiff.ecf(x, x[:400_000])",
    ],
)
def test_ctrl_c_from_another_thread_stops_a_native_run(call):
    # Each call would take many minutes. The limit only turns that into a failure.
    script = ENDLESS.format(call=call)
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "interrupted\n", done.stderr


def test_a_model_that_refers_to_itself_is_freed():
    class Owner:
        def __init__(self):
            self.model = Model(self.predict, 2).clipped()

        def predict(self, x, level):
            return x

    owner = Owner()
    chardiff.sample(owner.model, 1)
    reference = weakref.ref(owner)
    del owner
    gc.collect()
    assert reference() is None


@pytest.mark.parametrize(
    ("predict", "options", "message"),
    [
        (lambda x, level: x[:2], {}, r"step 0: the model's output has shape \(2, 6\), expected \(4, 6\)"),
        (lambda x, level: x.transpose(0, 2, 1), {}, r"has shape \(4, 3, 2\), expected \(4, 2, 3\)"),
        (lambda x, level: None, {}, "the model's output must be an array of numbers, got NoneType"),
        (lambda x, level: x * np.nan, {}, "step 0: the model's output"),
        (noise_of_gaussian, {"solver": "rk4"}, "unknown solver 'rk4'; choose from"),
        (noise_of_gaussian, {"steps": 0}, "steps must be at least 1"),
        (noise_of_gaussian, {"seed": -1}, "seed must be at least 0"),
        (noise_of_gaussian, {"start": np.zeros((0, 2, 3))}, "start holds no samples"),
        (noise_of_gaussian, {"grid": Grid(Schedule.ve())}, "another schedule"),
        (noise_of_gaussian, {"steps": 3, "grid": Grid(Schedule.discrete(), 4)}, "the grid has 4"),
        (noise_of_gaussian, {"guide": Gradient("exact")}, "at least 64 samples"),
    ],
)
def test_bad_runs_name_their_cause(predict, options, message):
    with pytest.raises(chardiff.Error, match=message):
        chardiff.sample(Model(predict, (2, 3)), 4, **options)


def test_an_observer_cancels_by_returning_false():
    model, seen = chardiff.Model(lambda x, level: 0.5 * x, 3, predicts="clean"), []
    x = chardiff.sample(model, 4, steps=5, observer=lambda p: seen.append(p.x) or p.step < 1)
    assert len(seen) == 2
    np.testing.assert_array_equal(x, seen[-1])
