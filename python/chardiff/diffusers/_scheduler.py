"""A scheduler that replays a calibration inside a diffusers pipeline."""

from __future__ import annotations

import json
import math
from pathlib import Path
from typing import Any, NoReturn

import diffusers
import torch
from diffusers.configuration_utils import FrozenDict
from diffusers.schedulers.scheduling_utils import SchedulerMixin, SchedulerOutput
from diffusers.utils.torch_utils import randn_tensor

from .. import _arrays, _core
from .._arrays import FLOAT32, FilePath, Floats
from .._calibration import Calibration
from .._core import Error
from .._model import Model
from . import _identity
from ._config import clipped_as, read_config, timesteps

Generators = torch.Generator | list[torch.Generator] | None
CALIBRATION_FILE = "calibration.safetensors"


class CalibratedScheduler(SchedulerMixin):  # type: ignore[misc]
    """Stands in for `scheduler` in a pipeline, and makes the calibration's run from noise.

    The library's own solver takes the steps, because diffusers' UniPC would discard each correction and its
    Euler classes hold the state on another scale. Assign it to `pipeline.scheduler`: the constructor of
    DDIMPipeline replaces any scheduler that it is given.
    """

    def __init__(self, calibration: Calibration, scheduler: Any) -> None:
        if isinstance(scheduler, CalibratedScheduler):
            scheduler = scheduler.scheduler
        self.calibration = calibration
        self.scheduler: Any = scheduler
        # diffusers quotes this key in a warning when it builds a plain scheduler from the config.
        notice = "the calibration is lost unless the CalibratedScheduler is assigned to pipeline.scheduler"
        self.config = FrozenDict({**scheduler.config, "chardiff": notice})
        self._settings = read_config(scheduler)
        calibration._native.require_options(self._model(torch.empty(0))._options)

        calls = calibration._native.sampler.calls()
        self.num_inference_steps = calibration.grid.steps
        self.order = round(len(calls) / self.num_inference_steps)
        # A pipeline gives a scheduler no way to change the state before the first model call. So a
        # calibration that does takes one more call, whose answer is not used.
        self._lead_in = int(calibration._native.moves_start)
        self._times = timesteps(calls[: self._lead_in] + calls)
        self.init_noise_sigma = 1.0 if self._lead_in else calibration.grid.start_scale
        self.set_timesteps(self.num_inference_steps)

    def __reduce__(self) -> tuple[type[CalibratedScheduler], tuple[Calibration, Any]]:
        """A copy begins a run of its own."""
        return type(self), (self.calibration, self.scheduler)

    def save_pretrained(self, save_directory: FilePath, **options: object) -> None:
        """Writes the plain scheduler's config, and the calibration beside it."""
        self.scheduler.save_pretrained(save_directory)
        self.calibration.save(Path(save_directory, CALIBRATION_FILE))

    @classmethod
    def from_pretrained(
        cls, folder: FilePath, subfolder: str | None = None, **options: object
    ) -> CalibratedScheduler:
        """Reads what `save_pretrained` wrote to a local folder."""
        folder = Path(folder, subfolder or "")
        name = json.loads((folder / cls.config_name).read_bytes())["_class_name"]
        return cls(
            Calibration.load(folder / CALIBRATION_FILE), getattr(diffusers, name).from_pretrained(folder)
        )

    def set_timesteps(self, num_inference_steps: int, device: str | torch.device | None = None) -> None:
        """Begins a run. Refuses other steps, weights or guidance than the calibration's."""
        if num_inference_steps != self.num_inference_steps:
            raise Error(
                f"the calibration is for num_inference_steps={self.num_inference_steps}, "
                f"not {num_inference_steps}"
            )
        pipeline, arguments = _identity.calling_pipeline(self)
        _identity.require_same(self.calibration._native.notes, pipeline, arguments)
        self.timesteps = self._times.to(device, copy=True)
        self._call = 0
        self._exchange = _Exchange()
        self._stepper = _core.float32.stepper(
            self.calibration._native.sampler, "x0", 0, 0, self._exchange.noise
        )

    def scale_model_input(self, sample: torch.Tensor, timestep: object = None) -> torch.Tensor:
        """The state is already what the model takes."""
        return sample

    def step(
        self,
        model_output: torch.Tensor,
        timestep: float | torch.Tensor,
        sample: torch.Tensor,
        eta: float = 0,
        use_clipped_model_output: bool | None = None,
        generator: Generators = None,
        return_dict: bool = True,
    ) -> Any:
        """The next state, on the device and in the dtype of `sample`. The CPU computes it in float32."""
        self._require_next(timestep)
        named = self.calibration._native.replaced or self.calibration._native.sampler
        if eta not in (0, named.solver.settings.get("eta")) or use_clipped_model_output:
            raise Error("eta and use_clipped_model_output cannot change the calibration's solver")
        x = _arrays.as_floats(sample, "the sample", FLOAT32).copy()
        if self._call < self._lead_in:
            self.calibration.start(x)
        else:
            self._exchange.state, self._exchange.generator = sample, generator
            self._advance(x, model_output)
        self._call += 1
        result = torch.from_numpy(x).to(sample.device, sample.dtype)
        return SchedulerOutput(prev_sample=result) if return_dict else (result,)

    def add_noise(self, *arguments: object, **options: object) -> NoReturn:
        raise Error("a calibration was fitted to runs from noise, and cannot start from an image")

    def _require_next(self, timestep: float | torch.Tensor) -> None:
        if self._call == len(self._times):
            raise Error("the run has finished; call set_timesteps to begin another")
        given, expected = float(torch.as_tensor(timestep).flatten()[0]), float(self._times[self._call])
        if abs(given - expected) > 1e-3 * max(1, expected):
            raise Error(
                f"step expected timestep {expected:g}, got {given:g}: "
                "a calibrated run takes all of scheduler.timesteps, in order"
            )

    def _advance(self, x: Floats, output: torch.Tensor) -> None:
        rows = _arrays.rows_of_shape(x, self.calibration.shape, "the sample")
        if self._stepper.advance_with(rows, self._model(output)._build()):
            self.calibration.apply(x, self._stepper.step - 1)
        if self._stepper.done:
            x *= self.calibration.grid.end_scale
        else:
            self._stepper.prepare(rows)

    def _model(self, output: torch.Tensor) -> Model:
        """Answers with the pipeline's output, so that the library converts and clips it as in calibration."""
        recorded = self.calibration._native.model
        model = Model(
            lambda x, level: output,
            recorded.shape,
            predicts=self._settings.predicts,
            schedule=self._settings.schedule,
            id=recorded.id,
            condition=recorded.condition,
            # Some pipelines drop the variance channels, whatever the config says.
            learned_variance=math.prod(output.shape[1:]) == 2 * math.prod(recorded.shape),
        )
        return clipped_as(self._settings, model)


class _Exchange:
    """What the pipeline passed to the latest `step`, for the solver to ask for."""

    state: torch.Tensor
    generator: Generators

    def noise(self, step: int) -> Floats:
        like = self.state
        values = randn_tensor(like.shape, generator=self.generator, device=like.device, dtype=like.dtype)
        return _arrays.rows(_arrays.as_floats(values, "the noise", FLOAT32), "the noise")
