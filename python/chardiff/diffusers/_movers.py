"""The ways to take a calibration's steps. Each takes and gives the model's own input, in float32."""

import functools
import itertools
from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np
import torch
from diffusers.utils.torch_utils import randn_tensor

from .. import _arrays, _core, _stepper
from .._arrays import FLOAT32, Floats
from .._calibration import Calibration
from .._core import SchedulerConfig
from .._model import Model
from . import _table
from ._config import clipped_as

Generators: TypeAlias = torch.Generator | list[torch.Generator] | None


class Mover(Protocol):
    """One run. `call` is an index of one element, as a Python number would be compiled anew for each step.

    `sample` is what the pipeline holds, which fresh noise is drawn like.
    """

    def start(self, noise: torch.Tensor) -> torch.Tensor: ...

    def advance(
        self,
        call: torch.Tensor,
        x: torch.Tensor,
        output: torch.Tensor,
        sample: torch.Tensor,
        generator: Generators,
    ) -> torch.Tensor: ...


def maker(calibration: Calibration, config: SchedulerConfig) -> Callable[[torch.device], Mover]:
    """What begins a run on a device. Only maps, clusters and fresh noise need the host."""
    native = calibration._native
    if not native.has_maps and not native.has_clusters:
        levels = calibration.grid.levels
        # Each step's conversion of the model's output, and its two levels.
        numbers = np.array(
            [
                [*_core.conversion(config.predicts, level), level.alpha, level.sigma, to.alpha, to.sigma]
                for level, to in itertools.pairwise(levels)
            ],
            np.float32,
        )
        if calibration.solver.name == "fitted":
            if arrays := _table.host_arrays(calibration.solver):
                return functools.partial(_Fitted, numbers, config.clipping, arrays)
        elif (weights := _linear_weights(calibration)) is not None:
            return functools.partial(_Linear, numbers, config.clipping, weights)
    return lambda device: _Host(calibration, config)


class _OnDevice:
    def __init__(self, numbers: Floats, clipping: tuple[float, float] | None, device: torch.device) -> None:
        self._numbers, self._clipping = torch.tensor(numbers, device=device), clipping

    def _clean(self, call: torch.Tensor, x: torch.Tensor, output: torch.Tensor) -> torch.Tensor:
        on_state, on_output = self._numbers[call][0, :2].unbind()
        clean = on_state * x + on_output * output[:, : x.shape[1]]
        if self._clipping is None:
            return clean
        limit, quantile = self._clipping
        if quantile == 0:
            return clean.clamp(-limit, limit)
        own = clean.flatten(1).abs().quantile(quantile, 1).clamp(1, limit).reshape(-1, *[1] * (x.ndim - 1))
        return clean.clamp(-own, own) / own


class _Fitted(_OnDevice):
    def __init__(
        self,
        numbers: Floats,
        clipping: tuple[float, float] | None,
        arrays: _table.Arrays,
        device: torch.device,
    ) -> None:
        super().__init__(numbers, clipping, device)
        self._table = _table.Table(arrays, device)
        self._history: _table.History | None = None

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        return self._table.start(noise, self._numbers[0, 3])

    def advance(
        self,
        call: torch.Tensor,
        x: torch.Tensor,
        output: torch.Tensor,
        sample: torch.Tensor,
        generator: Generators,
    ) -> torch.Tensor:
        clean = self._clean(call, x, output)
        alpha, sigma, next_alpha, next_sigma = self._numbers[call][0, 2:].unbind()
        noise = (x - alpha * clean) / sigma
        correction, self._history = self._table.correction(call + 1, clean, noise, self._history)
        return next_alpha * clean + next_sigma * noise + correction


def _linear_weights(calibration: Calibration) -> Floats | None:
    """Each step of a plain solver as a sum of the states and the estimates so far, if it is one."""
    steps, draws = calibration.grid.steps, []
    settings = calibration.solver.settings
    if (
        len(calibration._native.sampler.calls()) != steps
        or settings.get("unclipped_noise")
        or settings.get("eta")
    ):
        return None
    units = np.eye(2 * steps)

    def noise(step: int) -> Floats:
        draws.append(step)
        return units[:1]

    stepper = _stepper.Stepper(calibration.solver, calibration.grid, predicts="x0", noise=noise)
    weights = units[::2].copy()
    for step in range(steps):
        stepper.prepare(weights[step : step + 1])
        stepper.advance(weights[step : step + 1], units[2 * step + 1 : 2 * step + 2])
    return None if draws else weights.astype(np.float32)


class _Linear(_OnDevice):
    def __init__(
        self,
        numbers: Floats,
        clipping: tuple[float, float] | None,
        weights: Floats,
        device: torch.device,
    ) -> None:
        super().__init__(numbers, clipping, device)
        self._weights = torch.tensor(weights, device=device)
        self._terms: torch.Tensor | None = None

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        return noise

    def advance(
        self,
        call: torch.Tensor,
        x: torch.Tensor,
        output: torch.Tensor,
        sample: torch.Tensor,
        generator: Generators,
    ) -> torch.Tensor:
        new = torch.stack([x, self._clean(call, x, output)])
        self._terms = new if self._terms is None else torch.cat([self._terms, new])
        return self._terms.movedim(0, -1) @ self._weights[call][0, : len(self._terms)]


class _Host:
    """The library's own stepper, with any maps."""

    def __init__(self, calibration: Calibration, config: SchedulerConfig) -> None:
        self._calibration, self._config = calibration, config
        self._latest: list[tuple[torch.Tensor, Generators]] = []
        # It must not refer to this object, which the garbage collector would then never free.
        self._stepper = _core.float32.stepper(
            calibration._native.sampler, "x0", (0, 0, False, functools.partial(_draw, self._latest))
        )

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        x = _arrays.as_floats(noise, "the sample", FLOAT32).copy()
        self._calibration.start(x)
        return torch.from_numpy(x).to(noise.device)

    def advance(
        self,
        call: torch.Tensor,
        x: torch.Tensor,
        output: torch.Tensor,
        sample: torch.Tensor,
        generator: Generators,
    ) -> torch.Tensor:
        self._latest[:] = [(sample, generator)]
        state = _arrays.as_floats(x, "the sample", FLOAT32).copy()
        rows = _arrays.rows(state, "the sample")
        model = answering(self._calibration, self._config, output, output.shape[1] != x.shape[1])
        if self._stepper.advance_with(rows, model._build()):
            self._calibration.apply(state, self._stepper.step - 1)
        if not self._stepper.done:
            self._stepper.prepare(rows)
        return torch.from_numpy(state).to(x.device)


def _draw(latest: list[tuple[torch.Tensor, Generators]], step: int) -> Floats:
    like, generator = latest[0]
    values = randn_tensor(like.shape, generator=generator, device=like.device, dtype=like.dtype)
    return _arrays.rows(_arrays.as_floats(values, "the noise", FLOAT32), "the noise")


def answering(
    calibration: Calibration, config: SchedulerConfig, output: torch.Tensor, variance: bool
) -> Model:
    """A model that gives this output, so that the library converts and clips it as in calibration."""
    recorded = calibration._native.model
    model = Model(
        lambda x, level: output,
        recorded.shape,
        predicts=config.predicts,
        schedule=config.schedule,
        id=recorded.id,
        condition=recorded.condition,
        learned_variance=variance,
    )
    return clipped_as(config, model)
