"""Inverse problems: linear operators, and the model of p(x | y) for y = A x + noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import FLOAT64, Floats, Precision, Shape
from ._core import Error
from ._model import Model, require_model

if TYPE_CHECKING:
    from ._core import float32

    _Engine: TypeAlias = type[float32]
    _Operator: TypeAlias = float32.Operator


class Operator:
    """A linear map A from samples of `shape` to measurements: a Dense, Mask, Downsample or Blur."""

    def __init__(self, shape: Shape, make: Callable[[_Engine, Precision], _Operator]) -> None:
        self.shape = shape
        self._seen = shape  # The shape in which an observation may come, besides flat.
        self._natives = {dtype: make(_arrays.engine(dtype), dtype) for dtype in (_arrays.FLOAT32, FLOAT64)}

    def apply(self, x: ArrayLike) -> Floats:
        """A x for each sample, as rows of measurements."""
        x = _arrays.as_samples(x, "x", axes=len(self.shape))
        return self._natives[x.dtype].apply(_arrays.rows_of_shape(x, self.shape, "x"))

    def adjoint(self, y: ArrayLike) -> Floats:
        """The transpose of A on each row of measurements, as samples."""
        y = _arrays.as_floats(y, "y")
        return self._natives[y.dtype].adjoint(_arrays.rows(y, "y")).reshape(len(y), *self.shape)


def _matrix(values: ArrayLike, what: str, dtype: Precision) -> Floats:
    array = np.atleast_2d(_arrays.as_floats(values, what, dtype))
    return array.reshape(math.prod(array.shape[:-1]), array.shape[-1])


class Dense(Operator):
    """Any matrix, with one row for each measurement."""

    def __init__(self, matrix: ArrayLike) -> None:
        values = _arrays.as_floats(matrix, "the matrix")
        if values.ndim != 2:
            raise Error(f"the matrix must have shape (m, d), got {values.shape}")
        super().__init__(values.shape[1:], lambda engine, dtype: engine.dense(values.astype(dtype)))


class Mask(Operator):
    """Inpainting. `keep` holds 0 or 1 for each value of a sample, or for each pixel of one channel."""

    def __init__(self, shape: int | Sequence[int], keep: ArrayLike) -> None:
        sides = _arrays.as_shape(shape)
        super().__init__(sides, lambda engine, dtype: engine.mask(sides, _matrix(keep, "the mask", dtype)))


class Downsample(Operator):
    """Super-resolution: the mean of each square of `factor` x `factor` pixels, or each run of a signal."""

    def __init__(self, shape: Sequence[int], factor: int) -> None:
        sides, factor = _arrays.as_shape(shape), _arrays.whole(factor, "factor", 1)
        super().__init__(sides, lambda engine, _: engine.downsample(sides, factor))
        planes = 1 if len(sides) == 2 and sides[0] <= 4 else 2
        self._seen = (*sides[:-planes], *(side // factor for side in sides[-planes:]))


class Blur(Operator):
    """Deblurring, with the image wrapped at its edges.

    `kernel` is the image of a point at its centre, which is not normalised. Or it is one number: the standard
    deviation of a Gaussian, in pixels.
    """

    def __init__(self, shape: Sequence[int], kernel: ArrayLike) -> None:
        sides, values = _arrays.as_shape(shape), _arrays.as_array(kernel, "the kernel")
        if values.ndim > 2:
            raise Error(f"all channels share one kernel of shape (rows, columns), got {values.shape}")

        def make(engine: _Engine, dtype: Precision) -> _Operator:
            if values.ndim == 0:
                return engine.gaussian_blur(sides, float(values))
            return engine.blur(sides, _matrix(values, "the kernel", dtype))

        super().__init__(sides, make)


def posterior(
    model: Model,
    operator: Operator,
    y: ArrayLike,
    noise: float,
    *,
    iterations: int = 64,
    pilot: int | None = None,
    conditions: Any = None,
) -> Model:
    """The model of p(x | y). By default `sample` runs it for 50 steps with fresh noise.

    Args:
        y: One observation for all samples, or one for each. A mask's may be the whole damaged sample.
        noise: The standard deviation of the noise in y, which may be 0.
        iterations: The most conjugate-gradient iterations in one answer. Each costs a model call.
        pilot: Draws of the prior, made now, that weigh the posterior's modes; 0 for none. By default there
            are some for one observation of a small, unconditional model.
        conditions: For the model, as in `sample`.
    """
    require_model(model)
    if not isinstance(operator, Operator):
        raise TypeError(f"expected a Dense, Mask, Downsample or Blur, got {type(operator).__name__}")
    values = np.atleast_1d(_arrays.as_samples(y, "y", model.dtype, len(model.shape)))
    for samples in (values, values[None]):  # Flattening would hide a wrong order of axes.
        if samples.ndim > 2 and math.prod(samples.shape[1:]) == math.prod(operator._seen):
            _arrays.rows_of_shape(samples, operator._seen, "y")
    model, _ = model._given(conditions)
    native = _arrays.engine(model.dtype).posterior(
        model._build(),
        operator._natives[model.dtype],
        values.reshape(len(values), math.prod(values.shape[1:])),
        noise,
        _arrays.whole(iterations, "iterations", 1, bits=31),
        None if pilot is None else _arrays.whole(pilot, "pilot"),
    )
    conditioned = Model._of(native, model.dtype)
    conditioned._observed = True
    return conditioned
