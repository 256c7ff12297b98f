"""A stock scheduler whose steps the data-free guide corrects."""

import functools
import inspect
import warnings
from typing import Any

import torch

from .. import _core
from .._arrays import FLOAT32, Floats, as_floats
from .._core import Error, Gradient, Grid, Sampler
from .._model import Model
from . import _config


def guided(scheduler: Any, strength: float = 1) -> Any:
    """The same scheduler with the guide: `pipeline.scheduler = guided(pipeline.scheduler)`.

    It needs no calibration and no further network pass. It helps schedulers of first order, such as DDPM,
    DDIM and the Euler classes, and DPM-Solver++ as an SDE. Any other is returned as it is, with a warning.
    """
    stock = _config.stock_copy(scheduler)
    try:
        solver = _config.read_config(stock).solver(20, None)
        helped = solver.name == "ddim" or (
            solver.name == "dpmpp" and (solver.settings["points"] == 1 or solver.settings["eta"] > 0)
        )
    except Error:
        helped = False
    if not helped or type(stock).__name__ in _config.DISTILLED:
        warnings.warn(f"the guide adds nothing to {type(stock).__name__}, which runs unchanged", stacklevel=2)
        return scheduler
    kind: Any = getattr(stock, "_unguided", None) or type(stock)
    made = _with_guide(kind).from_config(stock.config)
    made._strength = strength
    return made


@functools.cache
def _with_guide(kind: Any) -> Any:
    """It has the name and the signatures of `kind`, as pipelines read those, and is saved as that."""

    @functools.wraps(kind.set_timesteps)
    def set_timesteps(self: Any, *arguments: Any, **options: Any) -> None:
        kind.set_timesteps(self, *arguments, **options)
        self._correction = None

    @functools.wraps(kind.step)
    def step(self: Any, *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(kind.step).bind(self, *arguments, **options).arguments
        _config.require_one_timestep(given)
        result = kind.step(self, *arguments, **options)
        self._correction = self._correction or _Correction(self, given["sample"], given.get("eta") or None)
        index = getattr(self, "step_index", None)
        at = index - 1 if index else int((self.timesteps.cpu() - float(given["timestep"])).abs().argmin())
        self._correction(at, given["sample"], given["model_output"], result[0])
        return result

    def reduce(self: Any) -> tuple[Any, ...]:
        return guided, (kind.from_config(self.config), self._strength)

    members = {
        "step": step,
        "set_timesteps": set_timesteps,
        "__reduce__": reduce,
        "__module__": kind.__module__,
    }
    return type(kind.__name__, (kind,), members | {"_unguided": kind, "_strength": 1})


class _Correction:
    """The guide for one run. It works on the host, on the network's own input."""

    def __init__(self, scheduler: Any, sample: torch.Tensor, eta: float | None) -> None:
        config = _config.read_config(scheduler)
        self._grid: Grid = _config.grid_of(config, scheduler)
        self._levels, self._divided = self._grid.levels, _config.divides_by_alpha(scheduler)
        self._answer: list[Floats] = []
        answer, shape = self._answer, (1, sample[0].numel())
        model = Model(
            lambda x, level: answer.pop(), shape, predicts=config.predicts, schedule=config.schedule
        )
        self._model = _config.clipped_as(config, model)._build()
        sampler = Sampler(config.solver(self._grid.steps, eta), self._grid)
        self._guide = _core.float32.guide(
            Gradient(strength=scheduler._strength), self._model, len(sample), sampler
        )

    def __call__(self, step: int, sample: torch.Tensor, output: torch.Tensor, result: torch.Tensor) -> None:
        """Moves `result` in place."""
        before, after = (level.alpha if self._divided else 1 for level in self._levels[step : step + 2])
        x, answer, moved = (
            scale * as_floats(each.flatten(1), "the latents", FLOAT32)
            for each, scale in ((sample, before), (output[:, : sample.shape[1]], 1), (result, after))
        )
        self._answer.append(answer)
        self._guide.correct(x, self._model.denoise(x, self._levels[step]), moved, self._grid, step)
        result.copy_(torch.from_numpy(moved / after).view(result.shape))
