"""One calibration, as a pipeline sees it: timesteps, sigmas, and latents on the stock scheduler's scale."""

import contextlib
from typing import Any

import numpy as np
import torch

from .._calibration import Calibration
from .._core import Error, SchedulerConfig
from . import _movers
from ._config import MOST_RATIO, level_at, sigma_of
from ._plan import Plan


class Course:
    """What all runs of a calibration share."""

    def __init__(self, calibration: Calibration, config: SchedulerConfig, divided: bool) -> None:
        calibration._native.require_options(
            _movers.answering(calibration, config, torch.empty(0), False)._options
        )
        self.calibration, self.plan = calibration, Plan.of(calibration)
        self.moves_start = calibration._native.moves_start
        self.make_mover = _movers.maker(calibration, config)
        grid, calls = calibration.grid, calibration._native.sampler.calls()
        self.order = round(len(calls) / grid.steps)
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
        self.course, self.call = course, 0
        self.started = False  # Whether the pipeline's noise was turned into the first state, in place.
        self.scaled = 0  # Whether the pipeline has called `scale_model_input`.
        self._mover: _movers.Mover | None = None

    def mover(self, device: torch.device) -> _movers.Mover:
        """The tables go to the device once, before the first step."""
        if self._mover is None or (self.call == 0 and device != self._scales.device):
            self._scales: torch.Tensor = torch.tensor(self.course.scales, device=device)
            self._noising = torch.tensor(self.course.noising, device=device)
            self._at = torch.zeros(1, dtype=torch.long, device=device)  # `call`, on the device.
            self._mover = self.course.make_mover(device)
        return self._mover

    def model_input(self, sample: torch.Tensor) -> torch.Tensor:
        """In the dtype of `sample`, as the network sees it."""
        course, layout = self.course, self.course.plan.layout
        layout.require(sample)
        with _full_precision(sample.device):
            mover = self.mover(sample.device)
            x = sample.float() / self._scales[self.scaled][self._at]
            if self.call == 0 and course.moves_start and not course.lead_in and not self.started:
                x = layout.outward(mover.start(layout.inward(x)))
        return x.to(sample.dtype)

    def advance(
        self, output: torch.Tensor, sample: torch.Tensor, generator: _movers.Generators
    ) -> torch.Tensor:
        course, layout = self.course, self.course.plan.layout
        if course.moves_start and not (course.lead_in or self.started or self.scaled):
            raise Error(
                "this run starts in scale_model_input, so give the model what that returns; "
                "or calibrate with start=False"
            )
        x = layout.inward(self.model_input(sample).float())
        with _full_precision(sample.device):
            mover = self.mover(sample.device)
            if self.call < course.lead_in:
                x = mover.start(x)
            else:
                x = mover.advance(
                    self._at - course.lead_in, x, layout.inward(output.float()), sample, generator
                )
        self.call, self._at = self.call + 1, self._at + 1
        return (layout.outward(x) * self._scales[self.scaled][self._at]).to(sample.dtype).contiguous()

    def noised(self, data: torch.Tensor, noise: torch.Tensor, times: Any) -> torch.Tensor:
        self.mover(data.device)
        table = self._noising
        times = torch.as_tensor(times).to(data.device).reshape(-1, 1)
        rows = table[(times - table[:, 0]).abs().argmin(1)].reshape(-1, 3, *[1] * (data.ndim - 1))
        return (rows[:, 1] * data + rows[:, 2] * noise).to(data.dtype)


def _full_precision(device: torch.device) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if device.type == "meta" else torch.autocast(device.type, enabled=False)
