"""Characteristic functions, and distances between sets of samples.

Samples have shape (N, d) or (N, C, H, W). Two sets of different precisions are compared in the wider.
uint8 is taken for pixels, and mapped to [-1, 1].
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import (
    Floats,
    as_array,
    as_floats,
    as_samples,
    engine,
    rows,
    rows_of_shape,
    whole,
    whole_seed,
)
from ._core import Error
from ._data import pair

_SETS = ("the first set", "the second set")


class PrecisionRecall(NamedTuple):
    precision: float
    """The share of generated samples that lie among the real ones."""
    recall: float
    """The share of real samples that lie among the generated ones."""


class TwoSampleTest(NamedTuple):
    distance: float
    """The mean over the frequencies of the squared difference of the two empirical ChFs."""
    chance: float
    """Its expectation if both sets are independent draws from one distribution."""
    p_value: float
    """The probability then of a distance this large."""


def ecf(x: ArrayLike, u: ArrayLike) -> NDArray[np.complex128]:
    """The empirical characteristic function, mean exp(i u.x), of samples (N, d) at frequencies (m, d).

    The frequencies are rounded to the precision of x, so that the samples are never copied for their sake.
    """
    x, u = _with_frequencies(x, u)
    return engine(x.dtype).ecf(x, u)[:, 0]


def chf_distance(x: ArrayLike, u: ArrayLike, target: ArrayLike) -> float:
    """The mean over the frequencies of |ecf(x, u) - target|^2."""
    x, u = _with_frequencies(x, u)
    return engine(x.dtype).chf_distance(x, u, _target(target, len(u)))


def chf_distance_gradient(x: ArrayLike, u: ArrayLike, target: ArrayLike) -> Floats:
    """The gradient of `chf_distance` with respect to x, in the shape of x."""
    x = as_samples(x, "x")
    flat, u = _with_frequencies(x, u)
    return engine(x.dtype).chf_distance_gradient(flat, u, _target(target, len(u))).reshape(x.shape)


def sliced_wasserstein(a: ArrayLike, b: ArrayLike, directions: int = 128, seed: int = 0) -> float:
    """The root mean square, over random directions, of the 2-Wasserstein distance between projections."""
    a, b = pair(a, b, _SETS)
    return engine(a.dtype).sliced_wasserstein(a, b, whole(directions, "directions", 1, 31), whole_seed(seed))


def frechet_distance(a: ArrayLike, b: ArrayLike) -> float:
    """The squared Frechet distance between Gaussians fitted to two sets: with Inception features, the FID."""
    a, b = pair(a, b, _SETS)
    return engine(a.dtype).frechet_distance(a, b)


def precision_recall(generated: ArrayLike, real: ArrayLike, neighbours: int = 3) -> PrecisionRecall:
    """By nearest neighbours (Kynkaanniemi et al. 2019). The cost is the product of the sets' sizes."""
    a, b = pair(generated, real, _SETS)
    return PrecisionRecall(*engine(a.dtype).precision_recall(a, b, whole(neighbours, "neighbours", 1)))


def two_sample_test(
    a: ArrayLike, b: ArrayLike, frequencies: int = 512, permutations: int = 999, seed: int = 0
) -> TwoSampleTest:
    """Are two sets of samples from one distribution? A permutation test on their empirical ChFs."""
    a, b = pair(a, b, _SETS)
    frequencies, permutations = (
        whole(frequencies, "frequencies", 1, 31),
        whole(permutations, "permutations", 1, 31),
    )
    return TwoSampleTest(*engine(a.dtype).two_sample_test(a, b, frequencies, permutations, whole_seed(seed)))


def _with_frequencies(x: ArrayLike, u: ArrayLike) -> tuple[Floats, Floats]:
    x = as_samples(x, "x")
    return rows(x, "x"), rows_of_shape(as_floats(u, "u", x.dtype), x.shape[1:], "u")


def _target(values: ArrayLike, count: int) -> NDArray[np.complex128]:
    target = as_array(values, "the target")
    if target.shape != (count,):
        raise Error(f"the target has shape {target.shape}, expected one value for each frequency: ({count},)")
    return np.require(target[:, None], np.complex128, ["C", "A"])
