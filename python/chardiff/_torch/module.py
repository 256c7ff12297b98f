"""A whole run as one module, with the model's callable traced into it."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from .. import _core
from .._calibration import Calibration
from .._core import Error
from .._model import Clipped, Guided, Model, Predicting, Recipe
from .steps import clipped, steps_of


class _Level(NamedTuple):
    """What the callable is given. A compiler cannot look into the extension's own class."""

    alpha: float
    sigma: float
    time: float
    ratio: float
    conversions: dict[str, tuple[float, float]]
    first: int = 0


class Run(torch.nn.Module):
    def __init__(self, model: Model, calibration: Calibration) -> None:
        super().__init__()
        if model._recipe is None:
            raise Error(
                "to_torch needs a model whose callable takes tensors: Model(predict, shape, device=...)"
            )
        parts = list(_predicting(model._recipe))
        if model._options.conditions:
            raise Error("to_torch passes conditions as rows: use predict(x, level, rows), not conditions=N")
        calibration._as(model.dtype).require_model(model._build(), 0)
        make = steps_of(calibration.resized(model.shape))
        if make is None or calibration._native.part_way:
            raise Error(
                "to_torch needs a fitted solver or a deterministic one, which starts from noise; "
                "calibrate with no sketch and no named solver"
            )
        self._recipe, self._shape, self._end_scale = model._recipe, model.shape, calibration.grid.end_scale
        self._levels = [
            _Level(
                at.alpha,
                at.sigma,
                at.time,
                at.ratio,
                {p.predicts: _core.conversion(p.predicts, at) for p in parts},
            )
            for at in calibration.grid.levels[:-1]
        ]
        self.steps = make(torch.device(parts[0].device))
        self.networks = torch.nn.ModuleList(
            dict.fromkeys(m for p in parts for m in _modules(p.predict, set()))
        )
        self.training = False  # The networks keep their own mode.

    def forward(self, noise: torch.Tensor, conditions: Any = None) -> torch.Tensor:
        """Samples, from unit normal noise of shape (N, *shape) and any conditions with a row for each."""
        if noise.shape[1:] != self._shape:
            raise Error(f"the noise has shape {tuple(noise.shape)}, but a sample has {self._shape}")
        x, history = self.steps.start(noise.float()), None
        indices = torch.arange(len(self._levels), device=noise.device)
        for step, level in enumerate(self._levels):
            clean = _estimate(
                self._recipe, x, noise.dtype, level, () if conditions is None else (conditions,)
            )
            x, history = self.steps.advance(indices[step : step + 1], x, clean, history)
        return (self._end_scale * x).to(noise.dtype)


def _estimate(
    recipe: Recipe, x: torch.Tensor, dtype: torch.dtype, level: _Level, rows: tuple[Any, ...]
) -> torch.Tensor:
    """Of x0, as the library's wrappers make it."""
    if isinstance(recipe, Predicting):
        on_state, on_output = level.conversions[recipe.predicts]
        output: torch.Tensor = recipe.predict(x.to(dtype, copy=True), level, *rows)
        return on_state * x + on_output * output.flatten(1)[:, : x[0].numel()].reshape(x.shape).float()
    if isinstance(recipe, Clipped):
        return clipped(_estimate(recipe.inner, x, dtype, level, rows), (float(recipe.limit), recipe.quantile))
    own = _estimate(recipe.inner, x, dtype, level, rows)
    if recipe.scale == 1:
        return own
    without = _estimate(recipe.unconditional, x, dtype, level, ())
    guided = without + recipe.scale * (own - without)
    if not recipe.rescale:
        return guided
    state = level.conversions[next(_predicting(recipe)).predicts][0] * x
    spreads = [(each - state).std(tuple(range(1, x.ndim)), keepdim=True) for each in (own, guided)]
    return state + (guided - state) * (1 + recipe.rescale * (spreads[0] / spreads[1].clamp(min=1e-12) - 1))


def _predicting(recipe: Recipe) -> Iterator[Predicting]:
    if isinstance(recipe, Predicting):
        yield recipe
    else:
        yield from _predicting(recipe.inner)
    if isinstance(recipe, Guided):
        yield from _predicting(recipe.unconditional)


def _modules(value: Callable[..., Any] | Any, seen: set[int]) -> Iterator[torch.nn.Module]:
    """Those that a callable refers to, so that they move with the run and are exported as its weights."""
    if id(value) in seen:
        return
    seen.add(id(value))
    within: list[Any] = []
    if isinstance(value, torch.nn.Module):
        yield value
    elif isinstance(value, functools.partial):
        within = [value.func, *value.args, *value.keywords.values()]
    elif inspect.ismethod(value):
        within = [value.__self__, value.__func__, *getattr(value.__self__, "__dict__", {}).values()]
    elif inspect.isfunction(value):
        named = inspect.getclosurevars(value)
        within = [*named.nonlocals.values(), *named.globals.values(), *(value.__defaults__ or ())]
    for each in within:
        yield from _modules(each, seen)
