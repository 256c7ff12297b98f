"""One calibration, as a pipeline sees it: timesteps, sigmas, and latents on the stock scheduler's scale."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .. import _core
from .._calibration import Calibration
from .._core import Error, SchedulerConfig
from . import _movers
from ._config import MOST_RATIO, level_at, sigma_of
from ._layout import Layout
from ._plan import Plan


class Course:
    """What all runs of a calibration share."""

    def __init__(self, calibration: Calibration, config: SchedulerConfig, divided: bool) -> None:
        calibration._native.require_options(
            _movers.answering(calibration, config, torch.empty(0), False)._options
        )
        self.calibration, self.plan = calibration, Plan.of(calibration)
        self.moves_start = calibration._native.moves_start
        # A start from the clusters may bring a solver with an eta of its own.
        self.eta = 0 if calibration.has_clusters else calibration.solver.settings.get("eta", 0)

        @functools.lru_cache(4)
        def maker(shape: tuple[int, ...]) -> Callable[[torch.device], _movers.Mover]:
            return _movers.maker(calibration.resized(shape), config)

        self.maker = maker
        grid, calls = calibration.grid, calibration._native.sampler.calls()
        self.order = round(len(calls) / grid.steps)
        self.first_conversion = _core.conversion(config.predicts, calls[0])
        # If nothing can change the state before the first model call, that call's answer goes unused.
        self.lead_in = int(self.moves_start and not self.plan.can_start)
        calls = calls[: self.lead_in] + calls
        self.calls, self.begin = len(calls), len(self.plan.before)
        before, after = ([level_at(config, t) for t in part] for part in (self.plan.before, self.plan.after))
        self.times = [*self.plan.before, *(level.time for level in calls), *self.plan.after]
        ending = [*after, None] if after else grid.levels[-1:]
        self.sigmas = [sigma_of(config, level) if level else 0.0 for level in [*before, *calls, *ending]]
        self.init_noise_sigma = 1.0 if self.moves_start else grid.start_scale

        # Before each call and at the end: the latents, over the state, where the stock scheduler divides by
        # alpha, and where it does not.
        held = [1 / max(level.alpha, 1 / MOST_RATIO) for level in [*calls, grid.levels[-1]]]
        plain = [1.0] * self.calls + [grid.end_scale]
        if not self.begin:
            held[0] = 1.0
        self.scales = np.array([plain, held if divided else plain], np.float32)

        # The weights of data and of noise in the latents at any timestep. Ours come first.
        first, last = config.schedule.first_time, config.schedule.last_time
        others = [level_at(config, first + (last - first) * k / 999) for k in range(999)]
        levels = [*calls, *before, *after, *others, level_at(config, last)]
        self.noising = np.array([[level.time, level.alpha, level.sigma] for level in levels], np.float32)
        if divided:
            self.noising[:, 1:] /= self.noising[:, 1:2].clip(min=1 / MOST_RATIO)
        if not self.begin:  # At full strength nothing of the image is left.
            self.noising[0, 1:] = 0, self.init_noise_sigma


class Run:
    """The state of one run. On a device, nothing here waits for it or copies from it."""

    def __init__(self, course: Course) -> None:
        self.course, self.call, self._layout = course, 0, course.plan.layout
        self.started = False  # Whether the network was given the first state in place of the noise.
        self.scaled = 0  # Whether the pipeline has called `scale_model_input`.
        self._mover: _movers.Mover | None = None
        self._first: torch.Tensor | None = None  # DiT's pipeline hands it back in place of the noise.

    def prepare(self, device: torch.device, layout: Layout | None = None) -> _movers.Mover:
        """The tables go to the device once, before the first step."""
        layout = layout or self._layout
        if self._mover is None or (
            self.call == 0 and (device, layout) != (self._scales.device, self._layout)
        ):
            self._mover, self._layout = self.course.maker(layout.seen)(device), layout
            self._scales: torch.Tensor = torch.tensor(self.course.scales, device=device)
            self._noising = torch.tensor(self.course.noising, device=device)
            self._at = torch.zeros(1, dtype=torch.long, device=device)  # `call`, on the device.
        return self._mover

    def model_input(self, sample: torch.Tensor) -> torch.Tensor:
        """In the dtype of `sample`, as the network sees it."""
        course, layout = self.course, self._layout
        if sample.shape[1:] != layout.shape and not layout.has_tokens:
            layout = layout.like(sample)
        with _full_precision(sample.device):
            mover = self.prepare(sample.device, layout)
            x = sample.float() / self._scales[self.scaled][self._at]
            if self.call == 0 and course.moves_start and not course.lead_in and sample is not self._first:
                x = self._first = layout.outward(mover.start(layout.inward(x))).to(sample.dtype)
        return x.to(sample.dtype)

    def advance(
        self, output: torch.Tensor, sample: torch.Tensor, generator: _movers.Generators
    ) -> torch.Tensor:
        course = self.course
        if course.moves_start and not (course.lead_in or self.started or self.scaled):
            raise Error(
                "this run starts in scale_model_input, so give the model what that returns; "
                "or calibrate with start=False"
            )
        x = self.model_input(sample).float()
        if (
            self.call == 0
            and self._layout.has_tokens
            and (_has_values(x) or x.shape[1:] != self._layout.shape)
        ):
            on_state, on_output = course.first_conversion
            self.prepare(x.device, self._layout.like(on_state * x + on_output * output.float()))
        layout = self._layout
        with _full_precision(sample.device):
            mover, x = self.prepare(sample.device), layout.inward(x)
            if self.call < course.lead_in:
                x = mover.start(x)
            else:
                x = mover.advance(
                    self._at - course.lead_in, x, layout.inward(output.float()), sample, generator
                )
        self.call, self._at = self.call + 1, self._at + 1
        return (layout.outward(x) * self._scales[self.scaled][self._at]).to(sample.dtype).contiguous()

    def noised(self, data: torch.Tensor, noise: torch.Tensor, times: Any) -> torch.Tensor:
        self.prepare(data.device)
        table = self._noising
        times = torch.as_tensor(times).to(data.device).reshape(-1, 1)
        rows = table[(times - table[:, 0]).abs().argmin(1)].reshape(-1, 3, *[1] * (data.ndim - 1))
        return (rows[:, 1] * data + rows[:, 2] * noise).to(data.dtype)

    def require_next(self, timestep: Any, timesteps: torch.Tensor) -> None:
        course = self.course
        if self.call == course.calls:
            raise Error("the run has finished; call set_timesteps to begin another")
        expected = course.times[course.begin + self.call]
        if isinstance(timestep, torch.Tensor) and timestep._base is timesteps:
            given = course.times[int(timestep.storage_offset())]  # Its value would wait for the device.
        elif isinstance(timestep, torch.Tensor) and not _has_values(timestep):
            return
        else:
            given = float(torch.as_tensor(timestep).flatten()[0])
        if abs(given - expected) > 1e-3 * max(0.1, abs(expected)):
            raise Error(
                f"step expected timestep {expected:g}, got {given:g}: "
                "a calibrated run takes all of scheduler.timesteps, in order"
            )


def _has_values(x: torch.Tensor) -> bool:
    return not torch.compiler.is_compiling() and not x.is_meta and type(x) is torch.Tensor


def _full_precision(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)
