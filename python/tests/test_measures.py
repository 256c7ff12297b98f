import numpy as np
import pytest

import chardiff


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def test_the_gradient_is_that_of_the_distance():
    x, u, direction = normal(0, 30, 2, 2), normal(1, 9, 4), normal(2, 30, 2, 2)
    target = np.exp(1j * u.sum(1) - (u**2).sum(1) / 2)
    assert chardiff.chf_distance(x, u, target) == pytest.approx(
        np.mean(abs(chardiff.ecf(x, u) - target) ** 2)
    )
    up, down = (chardiff.chf_distance(x + h * direction, u, target) for h in (1e-5, -1e-5))
    slope = np.sum(chardiff.chf_distance_gradient(x, u, target) * direction)
    assert slope == pytest.approx((up - down) / 2e-5, rel=1e-6)
    with pytest.raises(chardiff.Error, match="one value for each frequency"):
        chardiff.chf_distance(x, u, target[1:])


def test_distances_of_a_shift_have_their_closed_forms():
    a = normal(0, 500, 4)
    shifted = (a + np.array([3, 0, 0, 0])).astype(np.float32)
    assert chardiff.frechet_distance(a, shifted) == pytest.approx(9, rel=1e-5)
    assert chardiff.sliced_wasserstein(a, shifted) == pytest.approx(3 / np.sqrt(4), rel=1e-5)


def test_a_dropped_mode_costs_recall_and_not_precision():
    real = np.concatenate([normal(0, 300, 2), 50 + normal(1, 300, 2)])
    result = chardiff.precision_recall(normal(2, 300, 2), real)
    assert result.precision > 0.9
    assert 0.4 < result.recall <= 0.5


def test_the_two_sample_test_tells_only_different_sets_apart():
    same = chardiff.two_sample_test(normal(0, 1000, 3), normal(1, 1000, 3), permutations=99)
    wider = chardiff.two_sample_test(normal(0, 1000, 3), 1.5 * normal(1, 1000, 3), permutations=99)
    assert same.p_value > 0.02
    assert wider.p_value == 0.01
    assert wider.distance > 5 * wider.chance


def test_a_mixture_has_its_density_and_its_draws():
    mixture = chardiff.Mixture([1, 3], [[-10], [10]], [[[1]], [[4]]])
    expected = np.log([0.25 / np.sqrt(2 * np.pi), 0.75 / np.sqrt(8 * np.pi)])
    np.testing.assert_allclose(mixture.log_density([[-10], [10]]), expected, strict=True)
    assert np.mean(mixture.draw(10_000) > 0) == pytest.approx(0.75, abs=0.02)
    with pytest.raises(chardiff.Error, match="must have shapes"):
        chardiff.Mixture([1], [[0, 0]], [1])
    with pytest.raises(chardiff.Error, match="negative eigenvalue"):
        chardiff.Mixture([1], [[0]], [[[-1]]])


def test_threads_can_be_set_and_do_not_change_results():
    x, u, before = normal(0, 50_000, 3), normal(1, 64, 3), chardiff.thread_count()
    results = []
    try:
        for threads in (1, 3):
            chardiff.set_thread_count(threads)
            assert chardiff.thread_count() == threads
            results.append(chardiff.ecf(x, u))
    finally:
        chardiff.set_thread_count(before)
    np.testing.assert_array_equal(*results)
