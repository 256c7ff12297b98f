"""The ways to take a calibration's steps. Each takes and gives the model's own input, in float32."""

import functools
from collections.abc import Callable
from typing import Protocol, TypeAlias

import torch
from diffusers.utils.torch_utils import randn_tensor

from .. import _arrays, _core
from .._arrays import FLOAT32, Floats
from .._calibration import Calibration
from .._core import SchedulerConfig
from .._model import Model
from .._torch.steps import Steps, clipped, steps_of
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
    """What begins a run on a device."""
    if make := steps_of(calibration):
        conversions = [_core.conversion(config.predicts, level) for level in calibration.grid.levels[:-1]]
        return lambda device: _OnDevice(
            make(device), torch.tensor(conversions, device=device), config.clipping
        )
    return lambda device: _Host(calibration, config)


class _OnDevice:
    def __init__(self, steps: Steps, conversions: torch.Tensor, clipping: tuple[float, float] | None) -> None:
        self._steps, self._conversions, self._clipping = steps, conversions, clipping
        self._history: object = None

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        return self._steps.start(noise)

    def advance(
        self,
        call: torch.Tensor,
        x: torch.Tensor,
        output: torch.Tensor,
        sample: torch.Tensor,
        generator: Generators,
    ) -> torch.Tensor:
        on_state, on_output = self._conversions[call][0].unbind()
        clean = clipped(on_state * x + on_output * output[:, : x.shape[1]], self._clipping)
        x, self._history = self._steps.advance(call, x, clean, self._history)
        return x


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
