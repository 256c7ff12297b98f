"""Conditions as arrays, and inverse problems."""

import numpy as np
import pytest
import torch

import chardiff

MEANS = np.random.default_rng(0).standard_normal((50, 3))


def predict(x, level, means):
    gain = 1e-4 * level.alpha / (1e-4 * level.alpha**2 + level.sigma**2)
    return means + gain * (x - level.alpha * means)


@pytest.mark.parametrize(
    ("conditions", "means_of", "device"),
    [
        (MEANS, lambda rows: rows, None),
        ((MEANS / 2, np.full((1, 1), 2)), lambda rows: rows[0] * rows[1], None),
        (MEANS, lambda rows: rows @ torch.eye(3), "cpu"),
        (np.arange(50), lambda rows: MEANS[rows], None),
        (list(range(50)), lambda rows: MEANS[rows], None),
        ([str(k) for k in range(50)], lambda rows: MEANS[[int(row) for row in rows]], None),
        ({"a": MEANS / 2, "b": torch.tensor(MEANS / 2)}, lambda rows: rows["a"].add(rows["b"]), "cpu"),
    ],
)
def test_each_sample_gets_its_own_row(conditions, means_of, device):
    model = chardiff.Model(
        lambda x, level, rows: predict(x, level, means_of(rows)), 3, predicts="x0", batch=7, device=device
    )
    for each, first in ((model, 0), (model.clipped(9), 123)):
        np.testing.assert_allclose(
            chardiff.sample(each, conditions=conditions, first=first), MEANS, atol=0.06
        )


def test_guidance_and_likelihood_under_conditions():
    model = chardiff.Model(predict, 3, predicts="x0", schedule=chardiff.Schedule.flow())
    free = chardiff.Model(lambda x, level: predict(x, level, 0), 3, predicts="x0", schedule=model.schedule)
    np.testing.assert_allclose(
        chardiff.sample(model.classifier_free(free, 2), conditions=MEANS), 2 * MEANS, atol=0.06
    )
    np.testing.assert_allclose(chardiff.sample(model, 9, conditions=MEANS[:1]), MEANS[[0] * 9], atol=0.06)
    exact = -0.5 * 3 - 1.5 * np.log(2 * np.pi * 1e-4)
    np.testing.assert_allclose(
        chardiff.log_likelihood(model, MEANS + 0.01, conditions=MEANS), exact, atol=0.05
    )


def test_bad_conditions(plane):
    model = chardiff.Model(predict, 3)
    for options, words in (
        ({"count": 4, "conditions": MEANS}, "4 samples, but 50 conditions"),
        ({"start": MEANS[:4], "conditions": MEANS}, "4 samples, but 50 conditions"),
        ({"conditions": "a cat"}, "got a single str"),
        ({"conditions": []}, "one row for each sample"),
        ({"conditions": {"a": MEANS, "b": MEANS[:2]}}, r"\[2, 50\] rows"),
    ):
        with pytest.raises(chardiff.Error, match=words):
            chardiff.sample(model, **options)
    with pytest.raises(chardiff.Error, match=r"predict\(x, level, rows\)"):
        chardiff.calibrate(chardiff.Model(lambda x, level: x, 3), steps=3, conditions=MEANS)
    with pytest.raises(chardiff.Error, match="a mixture takes no conditions"):
        chardiff.sample(plane.model(), conditions=MEANS)


SHAPE = (2, 4, 6)
RANDOM = np.random.default_rng(1)
OPERATORS = {
    "dense": chardiff.Dense(RANDOM.standard_normal((5, 48)) / 7),
    "mask": chardiff.Mask(SHAPE, RANDOM.random((4, 6)) < 0.5),
    "downsample": chardiff.Downsample(SHAPE, 2),
    "gaussian": chardiff.Blur(SHAPE, 0.7),
    "kernel": chardiff.Blur(SHAPE, [[0.2, 0.5, 0.3]]),
}


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_posterior_of_a_gaussian_has_its_closed_form(name, dtype):
    operator = OPERATORS[name]
    a = operator.apply(np.eye(48)).T
    np.testing.assert_allclose(operator.adjoint(np.eye(len(a))).reshape(len(a), 48), a, atol=1e-12)
    y = a @ np.random.default_rng(2).standard_normal(48)
    covariance = np.linalg.inv(np.eye(48) + a.T @ a / 0.3**2)
    prior = chardiff.Model(lambda x, level: level.sigma * x, SHAPE, dtype=dtype)
    x = chardiff.sample(chardiff.posterior(prior, operator, y, 0.3, pilot=0), 1000).reshape(-1, 48)
    np.testing.assert_allclose(x.mean(0), covariance @ a.T @ y / 0.3**2, atol=0.13)
    assert x.var(0).sum() == pytest.approx(np.trace(covariance), rel=0.05)


def test_the_posterior_is_the_commands(tmp_path, root, plane, command):
    np.save(tmp_path / "a.npy", [[1.0, 0.5]])
    np.save(tmp_path / "y.npy", [0.2])
    files = {"observe": tmp_path / "y.npy", "operator": tmp_path / "a.npy", "out": tmp_path / "x.npy"}
    command(
        "sample",
        "--observation-noise=0.05",
        model=root / "examples/models/plane.json",
        count=64,
        pilot=4096,
        **files,
    )
    ours = chardiff.sample(
        chardiff.posterior(plane.model(), chardiff.Dense([[1.0, 0.5]]), [0.2], 0.05, pilot=4096), 64
    )
    assert np.median(np.abs(ours - np.load(tmp_path / "x.npy"))) < 1e-3


def test_a_posterior_and_an_inversion_under_conditions():
    model = chardiff.Model(predict, 3, predicts="x0")
    seen = chardiff.posterior(model, chardiff.Mask(3, [1, 0, 0]), MEANS[:, :1] + 0.02, 0, conditions=MEANS)
    x = chardiff.sample(seen, 50)
    np.testing.assert_allclose((x - MEANS).mean(0), [0.02, 0, 0], atol=0.005)
    assert chardiff.invert(model, x, conditions=MEANS)[:, 0].mean() > 1


def test_bad_inverse_problems(plane):
    prior = chardiff.Model(lambda x, level: x, SHAPE)
    for name, y in (
        ("mask", np.zeros((5, 4, 6, 2))),
        ("kernel", np.zeros((4, 6, 2))),
        ("downsample", np.zeros((2, 3, 2))),
    ):
        with pytest.raises(chardiff.Error, match="channels-last"):
            chardiff.posterior(prior, OPERATORS[name], y, 0.1)
    with pytest.raises(chardiff.Error, match=r"the mask has shape \(6, 4\)"):
        chardiff.Mask(SHAPE, np.ones((6, 4)))
    with pytest.raises(chardiff.Error, match="cannot be downsampled by 4"):
        chardiff.Downsample(SHAPE, 4)
    with pytest.raises(chardiff.Error, match="only 0 and 1"):
        chardiff.Mask(2, [255, 0])
    with pytest.raises(chardiff.Error, match=r"the observation has shape \(1, 3\)"):
        chardiff.posterior(plane.model(), chardiff.Dense(np.eye(2)), [[1, 2, 3]], 0.1)
    with pytest.raises(chardiff.Error, match=r"the model's have shape \(2\)"):
        chardiff.posterior(plane.model(), OPERATORS["dense"], np.zeros(5), 0.1)
    with pytest.raises(TypeError, match="expected a Dense"):
        chardiff.posterior(plane.model(), np.eye(2), [1, 2], 0.1)
