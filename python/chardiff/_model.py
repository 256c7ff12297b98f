"""Models made from Python callables."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _arrays
from ._arrays import Floats, Precision, Shape
from ._conditions import Conditions
from ._core import Error, Level, ModelOptions, Query, Schedule

if TYPE_CHECKING:
    import torch

    from ._core import float32

    _Memory: TypeAlias = float32.Memory
    _Model: TypeAlias = float32.Model

Prediction: TypeAlias = Literal["noise", "score", "x0", "clean", "v", "flow", "edm"]


class Predicting(NamedTuple):
    predict: Callable[..., Any]
    predicts: Prediction
    device: str | torch.device


class Clipped(NamedTuple):
    inner: Recipe
    limit: float
    quantile: float


class Guided(NamedTuple):
    inner: Recipe
    unconditional: Recipe
    scale: float
    rescale: float


# How a model on tensors was made, so that `to_torch` can make the same in torch.
Recipe: TypeAlias = Predicting | Clipped | Guided


class Model:
    """A denoiser, made from any callable `predict(x, level)`.

    x has shape (N, *shape), and is the callable's to keep or change. The result may be an array or a tensor.
    If `sample` or `calibrate` is given `conditions`, the call is `predict(x, level, rows)`, with x's own.

    Args:
        shape: Of one sample.
        predicts: What the result stands for.
        schedule: By default DDPM's linear schedule of 1000 timesteps.
        dtype: float32 or float64: the precision of x, and of every run with this model.
        device: If given, x is a torch tensor on this device, and `predict` runs without autograd.
        batch: The most samples that the callable is given at once.
        pullback: `(x, level, v)` gives v times the Jacobian of `predict`. By default a finite difference.
        id: Names the weights. A calibration made for another id is refused. Without one, a model is known by
            its answers to a probe.
        condition: Names the class, prompt or observation. A calibration made for another is refused.
        conditions: How many labels or prompts the samples take in turn. `level.conditions` lists the one for
            each sample, and calibration holds some of them out.
        integer_time: The model takes only whole timesteps, so grids snap to them.
        learned_variance: The result's first axis after N is twice as long: the prediction, then the variance.
    """

    _observed = False  # Whether it is a posterior, which has other defaults.
    _recipe: Recipe | None = None

    def __init__(
        self,
        predict: Callable[..., ArrayLike],
        shape: int | Sequence[int],
        *,
        predicts: Prediction = "noise",
        schedule: Schedule | None = None,
        dtype: DTypeLike = np.float32,
        device: str | torch.device | None = None,
        batch: int | None = None,
        pullback: Callable[..., ArrayLike] | None = None,
        id: str = "",
        condition: str = "",
        conditions: int = 0,
        integer_time: bool = False,
        learned_variance: bool = False,
    ) -> None:
        if not callable(predict):
            raise TypeError(f"predict must be callable, got {type(predict).__name__}")
        sides, schedule = _arrays.as_shape(shape), schedule or Schedule.discrete()
        declared = _arrays.whole(conditions, "conditions", bits=31)
        caller = _Caller(sides, _arrays.precision(dtype), device)
        most = None if batch is None else _arrays.whole(batch, "batch", 1)

        def make(given: Conditions | None) -> _Model:
            def rows(query: Query) -> list[Any]:
                return [] if given is None else [given.rows(query.conditions, caller.dtype, device)]

            def output(x: Floats, query: Query) -> Floats:
                result = caller.without_grad(predict, caller.give(x), query, *rows(query))
                shape = (2 * sides[0], *sides[1:]) if learned_variance else sides
                return caller.take(result, shape, "the model's output")

            def product(x: Floats, query: Query, v: Floats) -> Floats:
                assert pullback is not None
                result = pullback(caller.give(x), query, caller.give(v), *rows(query))
                return caller.take(result, sides, "the model's Jacobian product")

            if given is not None and not _takes(predict, 3):
                raise Error("with conditions, the model's callable must take them: predict(x, level, rows)")
            count = declared if given is None else given.count
            options = ModelOptions(
                sides, predicts, schedule, id, condition, integer_time, learned_variance, count
            )
            engine = _arrays.engine(caller.dtype)
            model = engine.callable_model(output, options, product if pullback else None)
            return model.chunked(most) if most else model

        self._define(make, caller.dtype)
        self._recipe = None if device is None else Predicting(predict, predicts, device)

    @staticmethod
    def _of(native: _Model, dtype: Precision) -> Model:
        def make(given: Conditions | None) -> _Model:
            if given is not None:
                raise Error("a mixture takes no conditions, and a posterior takes them when it is made")
            return native

        return Model.__new__(Model)._define(make, dtype)

    def _define(
        self, make: Callable[[Conditions | None], _Model], dtype: Precision, memory: _Memory | None = None
    ) -> Model:
        # The native model is built for each run. If it were kept, the garbage collector could not see
        # through it to a callable that refers back to this model, and would never free the network.
        self._make, self._dtype = make, dtype
        self._memory = memory or _arrays.engine(dtype).Memory()
        self._options = make(None).options
        return self

    def _build(self) -> _Model:
        return self._make(None).with_memory(self._memory)

    def _derive(
        self, change: Callable[[_Model], _Model], memory: _Memory | None = None, recipe: Recipe | None = None
    ) -> Model:
        make, derived = self._make, copy.copy(self)
        derived._recipe = recipe
        return derived._define(lambda given: change(make(given)), self.dtype, memory or self._memory)

    def _given(self, conditions: Any, count: int | None = None, first: int = 0) -> tuple[Model, int | None]:
        """The model under these conditions, if there are any, and the number of samples that they are for."""
        if conditions is None:
            return self, count
        given, make = Conditions(conditions, first), self._make
        return copy.copy(self)._define(lambda _: make(given), self.dtype, self._memory), given.sample_count(
            count
        )

    @property
    def shape(self) -> Shape:
        return tuple(self._options.shape)

    def __repr__(self) -> str:
        return f"<Model of shape {self.shape}, {self.dtype}, id {self.id!r}, condition {self.condition!r}>"

    @property
    def dtype(self) -> Precision:
        return self._dtype

    @property
    def schedule(self) -> Schedule:
        return self._options.schedule

    @property
    def id(self) -> str:
        return self._options.id

    @property
    def condition(self) -> str:
        return self._options.condition

    def denoise(self, x: ArrayLike, level: Level) -> Floats:
        """The estimate of x0 from a batch at a level, whatever the model predicts."""
        return self._shaped(self._build().denoise(self._rows(x, "x"), level))

    def clipped(self, limit: float = 1, quantile: float = 0) -> Model:
        """With its estimate of x0 held within [-limit, limit], or dynamically thresholded at a quantile."""
        recipe = self._recipe and Clipped(self._recipe, limit, quantile)
        return self._derive(lambda model: model.clipped(limit, quantile), recipe=recipe)

    def classifier_free(self, unconditional: Model, scale: float, rescale: float = 0) -> Model:
        """This conditional model under classifier-free guidance. A scale of 1 is no guidance.

        The unconditional model is not given the rows of a run's `conditions`.
        """
        if unconditional.dtype != self.dtype:
            raise Error(f"the two models are {self.dtype} and {unconditional.dtype}")
        own, other = self._recipe, unconditional._recipe
        return self._derive(
            lambda model: model.classifier_free(unconditional._build(), scale, rescale),
            recipe=Guided(own, other, scale, rescale) if own and other else None,
        )

    def _rows(self, x: ArrayLike, what: str) -> Floats:
        return _arrays.rows_of_shape(
            _arrays.as_samples(x, what, self.dtype, len(self.shape)), self.shape, what
        )

    def _shaped(self, rows: Floats) -> Floats:
        return rows.reshape(len(rows), *self.shape)


def require_model(model: object) -> None:
    if not isinstance(model, Model):
        raise TypeError(
            f"expected a chardiff.Model, got {type(model).__name__}: "
            "wrap a callable as Model(predict, shape), or call a mixture's model()"
        )


def _takes(function: Callable[..., object], arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*range(arguments))
    except TypeError:
        return False
    except ValueError:  # It has no signature, as in an extension.
        pass
    return True


class _Caller:
    """Converts between the extension's rows and the arrays or tensors of a user's callable."""

    def __init__(self, shape: Shape, dtype: Precision, device: str | torch.device | None) -> None:
        self.shape, self.dtype, self.device = shape, dtype, device

    def give(self, rows: Floats) -> Any:
        x = rows.reshape(len(rows), *self.shape)
        if self.device is None:
            return x
        import torch

        return torch.from_numpy(x).to(self.device)

    def take(self, result: ArrayLike, shape: Shape, what: str) -> Floats:
        return _arrays.rows_of_shape(_arrays.as_floats(result, what, self.dtype), shape, what)

    def without_grad(self, predict: Callable[..., ArrayLike], *arguments: Any) -> ArrayLike:
        if self.device is None:
            return predict(*arguments)
        import torch

        with torch.no_grad():
            return predict(*arguments)
