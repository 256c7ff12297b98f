"""A scheduler that replays calibrations inside a diffusers pipeline."""

from __future__ import annotations

import inspect
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from diffusers.configuration_utils import FrozenDict
from diffusers.schedulers.scheduling_utils import SchedulerMixin, SchedulerOutput

from .._arrays import FilePath
from .._calibration import Calibration
from .._core import Error
from . import _config, _frames, _identity, _plan
from ._movers import Generators
from ._run import Course, Run

# What the stock scheduler knows of the model's training, whatever the run.
SHARED = {"alphas", "alphas_cumprod", "betas", "final_alpha_cumprod", "get_velocity", "compatibles"}


class _Config(FrozenDict):  # type: ignore[misc]
    """The stock scheduler's, from which `CalibratedScheduler.from_config` can find the calibrations again."""

    calibrations: tuple[Calibration, ...]
    scheduler: Any
    __setattr__ = object.__setattr__


def _files(folder: Path) -> Iterator[Path]:
    yield folder / "calibration.safetensors"
    yield from (folder / f"calibration-{number}.safetensors" for number in itertools.count(2))


class CalibratedScheduler(SchedulerMixin):  # type: ignore[misc]
    """Stands in for `scheduler` in a pipeline, and makes the run of whichever calibration suits each call.

    Its latents are on the scale of `scheduler`'s own.
    """

    def __init__(self, calibration: Calibration | Sequence[Calibration], scheduler: Any) -> None:
        self.scheduler: Any = scheduler.scheduler if isinstance(scheduler, CalibratedScheduler) else scheduler
        self.calibrations = (calibration,) if isinstance(calibration, Calibration) else tuple(calibration)
        if not self.calibrations:
            raise Error("a CalibratedScheduler needs a calibration")
        settings, divided = _config.read_config(self.scheduler), _config.divides_by_alpha(self.scheduler)
        self._courses = [Course(each, settings, divided) for each in self.calibrations]
        self._takes_eta = "eta" in inspect.signature(self.scheduler.step).parameters
        self._carrier = _Config(self.scheduler.config)
        self._carrier.calibrations, self._carrier.scheduler = self.calibrations, self.scheduler
        self._begin(self._courses[0], None)

    @property
    def config(self) -> FrozenDict:
        if not torch.compiler.is_compiling():
            _frames.keep_in_constructor(self)
        return self._carrier

    @property
    def calibration(self) -> Calibration:
        """That of the latest run, or else the first."""
        return self._run.course.calibration

    @property
    def step_index(self) -> int | None:
        return self._run.course.begin + self._run.call if self._run.call else None

    def __getattr__(self, name: str) -> Any:
        if name not in SHARED:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.scheduler, name)

    def __reduce__(self) -> tuple[type[CalibratedScheduler], tuple[tuple[Calibration, ...], Any]]:
        """A copy begins a run of its own."""
        return type(self), (self.calibrations, self.scheduler)

    @classmethod
    def from_config(cls, config: Any, **changes: Any) -> CalibratedScheduler:
        """Another like the one whose `config` this is."""
        if not isinstance(config, _Config):
            raise Error("this config holds no calibration: use CalibratedScheduler.from_pretrained(folder)")
        return cls(config.calibrations, type(config.scheduler).from_config(config, **changes))

    def save_pretrained(self, save_directory: FilePath, **options: object) -> None:
        """Writes the stock scheduler's config, and the calibrations beside it."""
        _config.stock_copy(self.scheduler).save_pretrained(save_directory)
        files = _files(Path(save_directory))
        for calibration in self.calibrations:
            calibration.save(next(files))
        for stale in itertools.takewhile(Path.exists, files):
            stale.unlink()

    @classmethod
    def from_pretrained(
        cls, folder: FilePath, subfolder: str | None = None, **options: object
    ) -> CalibratedScheduler:
        """Reads what `save_pretrained` wrote to a local folder."""
        folder = Path(folder, subfolder or "")
        name = json.loads((folder / cls.config_name).read_bytes())["_class_name"]
        files = _files(folder)
        paths = [next(files), *itertools.takewhile(Path.exists, files)]
        return cls(
            [Calibration.load(path) for path in paths], getattr(diffusers, name).from_pretrained(folder)
        )

    def set_timesteps(
        self,
        num_inference_steps: int | None = None,
        device: str | torch.device | None = None,
        sigmas: Sequence[float] | None = None,
        mu: float | None = None,
        timesteps: Sequence[float] | None = None,
    ) -> None:
        """Begins a run. Refuses steps, levels, weights, guidance or a size that were not calibrated."""
        given = _plan.levels_given(sigmas=sigmas, timesteps=timesteps)
        steps = num_inference_steps or len(next(iter(given.values()), ()))
        pipeline, variables = _frames.calling_pipeline(self)
        course = self._course_for(steps, _plan.part_of(variables) if pipeline else None)
        course.plan.require_levels(given, {"sigmas": course.sigmas[:-1], "timesteps": course.times})
        if hasattr(pipeline, "k_diffusion_model"):
            raise Error(
                "this pipeline takes its own steps, on other sigmas, and would not use the calibration"
            )
        if _identity.networks_of(pipeline):
            _identity.require_networks(course.plan.weights, pipeline)
            course.plan.require_settings(_identity.settings_of(pipeline, variables))
        self._begin(course, device)
        if place := device or getattr(pipeline, "_execution_device", None):
            self._run.mover(torch.device(place))
        noise = None if "latents" in variables else variables.get(course.plan.noise_name)
        if course.moves_start and isinstance(noise, torch.Tensor):
            noise.copy_(self._run.model_input(noise))
            self._run.started = True

    def set_begin_index(self, begin_index: int = 0) -> None:
        if begin_index != self._run.course.begin:
            raise Error(
                f"the calibration begins at step {self._run.course.begin}, not {begin_index}: "
                "calibrate the image-to-image pipeline, with its strength"
            )
        self.begin_index: int | None = begin_index

    def scale_model_input(self, sample: torch.Tensor, timestep: object = None) -> torch.Tensor:
        """What the model is given for these latents."""
        self._run.scaled = 1
        return self._run.model_input(sample)

    def step(
        self,
        model_output: torch.Tensor,
        timestep: float | torch.Tensor,
        sample: torch.Tensor,
        eta: float | None = None,
        use_clipped_model_output: bool | None = None,
        generator: Generators = None,
        return_dict: bool = True,
    ) -> Any:
        """The next latents, on the device and in the dtype of `sample`. They are computed in float32."""
        if not torch.compiler.is_compiling():
            self._require_next(timestep)
        # Pipelines pass their default to any scheduler that takes it, though the stock one may not.
        if (eta not in (None, self._eta) and (eta or self._takes_eta)) or use_clipped_model_output:
            raise Error(f"the calibration is for eta={self._eta:g} and no use_clipped_model_output")
        result = self._run.advance(model_output, sample, generator)
        # After a single step, PixArt's pipeline reads a second value, the estimate of x0.
        return (
            SchedulerOutput(prev_sample=result)
            if return_dict
            else (result,) * (1 + (len(self.timesteps) == 1))
        )

    def add_noise(self, original_samples: torch.Tensor, noise: torch.Tensor, timesteps: Any) -> torch.Tensor:
        return self._run.noised(original_samples, noise, timesteps)

    def scale_noise(self, sample: torch.Tensor, timestep: Any, noise: torch.Tensor) -> torch.Tensor:
        return self._run.noised(sample, noise, timestep)

    def __len__(self) -> int:
        return len(self.scheduler)

    def _begin(self, course: Course, device: str | torch.device | None) -> None:
        self._run = Run(course)
        native = course.calibration._native
        # The eta that was asked for. A start from the clusters may bring a solver with one of its own.
        self._eta = (
            0 if native.has_clusters else (native.replaced or native.sampler).solver.settings.get("eta", 0)
        )
        self.timesteps = _config.timesteps(course.times, course.plan.integer).to(device)
        self.sigmas = torch.tensor(course.sigmas)
        self.num_inference_steps, self.order = course.plan.steps, course.order
        self.init_noise_sigma = course.init_noise_sigma
        self.begin_index = None

    def _course_for(self, steps: int, part: dict[str, float] | None) -> Course:
        """A loop of the user's own names no part, and gets the whole run if there is one."""
        found = [course for course in self._courses if course.plan.steps == steps]
        if not found:
            known = " or ".join(map(str, sorted({course.plan.steps for course in self._courses})))
            raise Error(
                f"the calibration is for num_inference_steps={known}, not {steps}; "
                f"pass that to the pipeline, or call {self._courses[0].plan.call(steps=steps, **part or {})}"
            )
        for course in sorted(found, key=lambda course: len(course.plan.part)):
            if part in (None, course.plan.part) or (
                set(part or ()) == {"denoising_end"} and self._is_stock(course)
            ):
                return course
        wanted = ", ".join(f"{name}={value:g}" for name, value in (part or {}).items()) or "a whole run"
        advice = _plan.Plan(steps, found[0].plan.layout, part=part or {}).call()
        raise Error(f"nothing was calibrated for {wanted}; call {advice}")

    def _is_stock(self, course: Course) -> bool:
        """Whether it is a whole run on the stock scheduler's timesteps, and so can hand over at any."""
        stock = _config.stock_copy(self.scheduler)
        stock.set_timesteps(course.plan.steps)
        same = len(stock.timesteps) == len(course.times) and np.allclose(
            stock.timesteps.tolist(), course.times
        )
        return same and not course.plan.part

    def _require_next(self, timestep: float | torch.Tensor) -> None:
        course, index = self._run.course, self._run.course.begin + self._run.call
        if self._run.call == course.calls:
            raise Error("the run has finished; call set_timesteps to begin another")
        expected = course.times[index]
        if isinstance(timestep, torch.Tensor) and timestep._base is self.timesteps:
            given = course.times[
                int(timestep.storage_offset())
            ]  # Reading its value would wait for the device.
        elif isinstance(timestep, torch.Tensor) and (timestep.is_meta or type(timestep) is not torch.Tensor):
            return  # It has no value.
        else:
            given = float(torch.as_tensor(timestep).flatten()[0])
        if abs(given - expected) > 1e-3 * max(0.1, abs(expected)):
            raise Error(
                f"step expected timestep {expected:g}, got {given:g}: "
                "a calibrated run takes all of scheduler.timesteps, in order"
            )
