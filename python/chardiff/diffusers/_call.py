"""One call of a pipeline, and who serves it: a calibration, or else the stock scheduler."""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from .._core import Error
from . import _config, _plan
from ._run import Course, Run


class Call:
    """A scheduler is told nothing of a call's strength. But a pipeline then cuts the timesteps."""

    def __init__(self, courses: Sequence[Course], scheduler: Any, asked: dict[str, Any], device: Any) -> None:
        self.steps, given = _plan.steps_asked(asked), _plan.levels_given(asked)
        self._scheduler, self._asked, self.device = scheduler, asked, device
        self._courses = [each for each in courses if each.plan.steps == self.steps and _runs_on(each, given)]
        self.run: Run | None = None
        self.stock: Any = None
        self.begin_at(0)

    def begin_at(self, index: int | None) -> None:
        """Picks who serves a run from this step. With None, the stock scheduler, until the step is known."""
        found = [each for each in self._courses if each.begin == index]
        if index != 0 or not found:
            self.run, self.stock = None, _config.stock_copy(self._scheduler)
            _config.set_timesteps(self.stock, self._asked, self.device)
            times = self.stock.timesteps
            found = [
                each for each in found if np.isclose(float(times[each.begin]), each.times[each.begin], 1e-3)
            ]
        if found:
            course = min(found, key=lambda each: len(each.plan.after))
            self.run, self.stock = Run(course), None
            times = _config.timesteps(course.times, course.plan.integer).to(self.device)
            self.sigmas = torch.tensor(course.sigmas)
            if self.device is not None:
                self.run.prepare(torch.device(self.device))
        self.times: torch.Tensor = times
        self.timesteps = _Timesteps.of(times, self)
        if self.run and self.run.course.moves_start and self.run.course.plan.direct:
            _start_in_network(self.run, times)

    def cut(self, part: slice) -> torch.Tensor:
        """What a pipeline gets for `timesteps[part]` before its loop."""
        first, end, _ = part.indices(len(self.times))
        if first != (self.run.course.begin if self.run else 0):
            self.begin_at(first)
        elif self.run and end < len(self.times) and not self.run.course.plan.after:
            raise Error(
                "a run that stops early must keep the stock timesteps, and this one has its own: "
                "give calibrate the same denoising_end"
            )
        return self.times[part]

    def say_stock(self) -> None:
        """Python shows each such warning once."""
        warnings.warn(
            f"no calibration is for this run of {self.steps} steps, so the stock scheduler makes it",
            stacklevel=3,
        )


def _runs_on(course: Course, given: dict[str, list[float]]) -> bool:
    """Whether levels that a pipeline brings are those that it always brings, or the course's own."""
    own = {"sigmas": course.sigmas[:-1], "timesteps": course.times}
    return all(
        any(
            len(each) == len(values) and np.allclose(each, values, 1e-4)
            for each in (course.plan.given.get(name, []), own[name])
        )
        for name, values in given.items()
    )


class _Timesteps(torch.Tensor):
    """A tensor that tells its call when it is cut. All that is made from it is a plain tensor."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _call: weakref.ref[Call]

    @classmethod
    def of(cls, tensor: torch.Tensor, call: Call) -> torch.Tensor:
        if type(tensor) is not torch.Tensor:
            return tensor
        made = tensor.as_subclass(cls)
        made._call = weakref.ref(call)
        return made

    def _open(self) -> Call | None:
        call = self._call()
        return call if call and call.timesteps is self and not (call.run and call.run.call) else None

    def __getitem__(self, index: Any) -> torch.Tensor:
        call = self._open()
        # A slice of one is a timestep as a batch.
        if not call or not isinstance(index, slice) or index.stop == (index.start or 0) + 1:
            return super().__getitem__(index)
        part = call.cut(index)
        return part if len(part) < len(call.times) else call.timesteps

    def __lt__(self, cutoff: Any) -> torch.Tensor:
        """A refiner finds its first step so, and that must be among the stock timesteps."""
        call = self._open()
        if call and call.run and not call.run.course.plan.after:
            call.begin_at(None)
        return torch.lt(call.times if call else self, cutoff)

    def __deepcopy__(self, memo: Any) -> torch.Tensor:
        return self.clone()


def _start_in_network(run: Run, times: torch.Tensor) -> None:
    """For a pipeline that never calls `scale_model_input`. Its network gets our first timestep."""
    held = weakref.ref(run)

    def hook(module: torch.nn.Module, given: tuple[Any, ...]) -> Any:
        live = held()
        if live is None or len(given) != 2 or getattr(given[1], "_base", None) is not times:
            return None
        remove()
        if live.scaled:
            return None
        live.started = True
        return live.model_input(given[0]), given[1]

    remove = weakref.finalize(run, torch.nn.modules.module.register_module_forward_pre_hook(hook).remove)
