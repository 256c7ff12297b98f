import pickle

import numpy as np
import pytest

import chardiff

SHAPE = (2, 6, 6)


def prompted(means, dtype=np.float32):
    """The exact model of N(mean, 0.3^2), with one mean for each prompt."""

    def predict(x, level):
        mean = means[level.conditions]
        return mean + 0.09 * level.alpha / (0.09 * level.alpha**2 + level.sigma**2) * (x - level.alpha * mean)

    return chardiff.Model(predict, SHAPE, predicts="x0", conditions=len(means), dtype=dtype)


@pytest.fixture(scope="module")
def means():
    return np.random.default_rng(0).normal(size=(216, *SHAPE))


@pytest.fixture(scope="module")
def fitted(means):
    return chardiff.calibrate(prompted(means[:16]), steps=4, count=32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_new_prompts_get_the_right_spread(fitted, means, dtype):
    samples = chardiff.sample(prompted(means[16:], dtype), 200, calibration=fitted)
    assert np.sqrt(np.mean((samples - means[16:]) ** 2)) == pytest.approx(0.3, rel=0.05)


def test_the_report_says_what_was_gained(fitted):
    report = fitted.validation
    assert (report.kept, fitted.solver.name) == ("fitted solver", "fitted")
    assert report.after.error < 0.5 * report.before.error
    assert report.worth > 4
    assert report.plain in repr(fitted)


def test_your_own_loop_replays_a_pickled_calibration(fitted, means):
    model, calibration = prompted(means[16:17]), pickle.loads(pickle.dumps(fitted))
    x = np.random.default_rng(1).standard_normal((3, *SHAPE), np.float32)
    expected = chardiff.sample(model, start=x, calibration=fitted)
    calibration.start(x)
    stepper = chardiff.Stepper(calibration.solver, calibration.grid, predicts="x0")
    while not stepper.done:
        if stepper.advance(x, model.denoise(x, stepper.prepare(x))):
            calibration.apply(x, stepper.step - 1)
    np.testing.assert_allclose(x * calibration.grid.end_scale, expected, atol=1e-6)


def test_another_model_is_left_to_the_plain_sampler(fitted):
    def wide(x, level):
        return x * 25 * level.alpha / (25 * level.alpha**2 + level.sigma**2)

    other = chardiff.Model(wide, SHAPE, predicts="x0", conditions=3)
    with pytest.warns(UserWarning, match="the plain sampler ran instead"):
        samples = chardiff.sample(other, 8, calibration=fitted)
    np.testing.assert_array_equal(samples, chardiff.sample(other, 8, steps=4))


def test_each_call_draws_fresh_noise_unless_it_has_a_seed_or_a_start(fitted, means, monkeypatch):
    monkeypatch.undo()

    def draw(**options):
        return chardiff.sample(prompted(means[:1]), 1, calibration=fitted, **options)

    assert (draw() != draw()).all()
    assert (draw(seed=0) == draw(seed=0)).all()
    noisy = {"start": np.ones((1, *SHAPE)), "solver": "ddpm", "steps": 3}
    np.testing.assert_array_equal(*(chardiff.sample(prompted(means[:1]), **noisy) for _ in range(2)))


def test_progress_is_reported_before_every_model_call_and_can_stop_the_fit(means):
    stages = []

    def progress(stage, share):
        assert 0 <= share < 1
        stages.append(stage)
        if stage == "refining":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        chardiff.calibrate(prompted(means), steps=3, count=8, progress=progress)
    assert stages.count("long runs") == 4 * 32
