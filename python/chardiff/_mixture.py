"""Gaussian mixtures: targets for which everything is known exactly."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arrays, _core
from ._arrays import FLOAT64, FilePath, Floats
from ._core import Component, Error, Schedule
from ._model import Model


class Mixture:
    """A Gaussian mixture, from relative weights (K), means (K, d) and covariances (K, d, d)."""

    def __init__(self, weights: ArrayLike, means: ArrayLike, covariances: ArrayLike) -> None:
        weights = _arrays.as_floats(weights, "weights", FLOAT64)
        means = _arrays.as_floats(means, "means", FLOAT64)
        covariances = _arrays.as_floats(covariances, "covariances", FLOAT64)
        if means.ndim != 2 or weights.shape != means.shape[:1] or covariances.shape[:-1] != means.shape:
            raise Error(
                "weights, means and covariances must have shapes (K,), (K, d) and (K, d, d), "
                f"got {weights.shape}, {means.shape} and {covariances.shape}"
            )
        self._define(list(map(Component, weights.tolist(), means[:, None], covariances)))

    @classmethod
    def load(cls, path: FilePath) -> Mixture:
        """From a JSON file with `weights`, `means` and `covariances`, as the command takes."""
        return cls.__new__(cls)._define(_core.read_components(path))

    def _define(self, components: list[Component]) -> Mixture:
        self._components = components
        self._exact = _core.float64.mixture(components)
        return self

    def __getstate__(self) -> list[Component]:
        return self._components

    def __setstate__(self, components: list[Component]) -> None:
        self._define(components)

    def model(self, schedule: Schedule | None = None, dtype: DTypeLike = np.float32) -> Model:
        """The exact denoiser, by default on DDPM's linear schedule. Its id is as in the command."""
        dtype = _arrays.precision(dtype)
        native = _arrays.engine(dtype).mixture(self._components).model(schedule or Schedule.discrete())
        return Model._of(native, dtype)

    def draw(self, count: int, seed: int = 0) -> Floats:
        """Independent exact samples, in float64. The same seed gives the same ones."""
        return self._exact.draw(_arrays.whole(count, "count", bits=32), _arrays.whole_seed(seed))

    def log_density(self, x: ArrayLike) -> Floats:
        """The log density of each row."""
        return self._exact.log_density(_arrays.rows(_arrays.as_floats(x, "x", FLOAT64), "x"))[:, 0]
