"""A scheduler that replays calibrations inside a diffusers pipeline."""

from __future__ import annotations

import functools
import itertools
import json
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from weakref import WeakSet

import diffusers
import huggingface_hub
import torch
from diffusers.configuration_utils import FrozenDict
from diffusers.schedulers.scheduling_utils import SchedulerMixin, SchedulerOutput

from .._arrays import FilePath
from .._calibration import Calibration
from .._core import Error
from . import _config, _parts
from ._call import Call
from ._movers import Generators
from ._run import Course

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


class CalibratedScheduler(_config.Asked, SchedulerMixin):  # type: ignore[misc]
    """Stands in for `scheduler` in a pipeline, and makes the run of whichever calibration suits each call.

    If none does, `scheduler` makes it. The latents are on its scale either way. Each thread has its own run.
    """

    def __init__(self, calibration: Calibration | Sequence[Calibration], scheduler: Any) -> None:
        self.scheduler: Any = scheduler.scheduler if isinstance(scheduler, CalibratedScheduler) else scheduler
        self.calibrations = (calibration,) if isinstance(calibration, Calibration) else tuple(calibration)
        if not self.calibrations:
            raise Error("a CalibratedScheduler needs a calibration")
        settings, divided = _config.read_config(self.scheduler), _config.divides_by_alpha(self.scheduler)
        self._courses = [Course(each, settings, divided) for each in self.calibrations]
        self._takes_eta = bool(_config.taken_by(self.scheduler.step, {"eta": 0}))
        self.config = _Config(self.scheduler.config)
        self.config.calibrations, self.config.scheduler = self.calibrations, self.scheduler
        self._threads = threading.local()
        self._latest: Call | None = None
        self._networks: WeakSet[object] = WeakSet()  # Those that it is known to serve.
        self._searched = False

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        if device is not None and not self._searched:
            self._networks |= _parts.networks_beside(self)
            self._searched = True
        # A cache repeats old answers, which no fit has seen.
        cached = any(getattr(network, "is_cache_enabled", False) for network in self._networks)
        self._latest = self._threads.call = Call(
            [] if cached else self._courses, self.scheduler, asked, device
        )

    @property
    def _call(self) -> Call:
        """This thread's, or else the latest."""
        if self._latest is None:
            self.set_timesteps(self._courses[0].plan.steps)
        call: Call = getattr(self._threads, "call", self._latest)  # type: ignore[assignment]
        return call

    @property
    def calibration(self) -> Calibration:
        """That of the latest run, or else the first."""
        return self._call.run.course.calibration if self._call.run else self.calibrations[0]

    @property
    def timesteps(self) -> torch.Tensor:
        return self._call.timesteps

    @property
    def sigmas(self) -> Any:
        return self._call.sigmas if self._call.run else self._call.stock.sigmas

    @property
    def num_inference_steps(self) -> int:
        return self._call.steps

    @property
    def order(self) -> int:
        return self._call.run.course.order if self._call.run else int(self._call.stock.order)

    @property
    def init_noise_sigma(self) -> Any:
        return (self._call.run.course if self._call.run else self._call.stock).init_noise_sigma

    @property
    def step_index(self) -> Any:
        run = self._call.run
        return (run.course.begin + run.call if run.call else None) if run else self._call.stock.step_index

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
        cls, folder: FilePath, subfolder: str | None = None, **options: Any
    ) -> CalibratedScheduler:
        """Reads what `save_pretrained` wrote, from a local folder or by its name on the hub."""
        if not Path(folder).is_dir():
            wanted = [Path(subfolder or "", name).as_posix() for name in (cls.config_name, "calibration*")]
            options = _config.taken_by(huggingface_hub.snapshot_download, options)
            folder = huggingface_hub.snapshot_download(str(folder), **options | {"allow_patterns": wanted})
        folder = Path(folder, subfolder or "")
        name = json.loads((folder / cls.config_name).read_bytes())["_class_name"]
        files = _files(folder)
        paths = [next(files), *itertools.takewhile(Path.exists, files)]
        return cls(
            [Calibration.load(path) for path in paths], getattr(diffusers, name).from_pretrained(folder)
        )

    def set_begin_index(self, begin_index: int = 0) -> None:
        call = self._call
        if call.run and begin_index != call.run.course.begin:
            raise Error(f"these timesteps begin at step {call.run.course.begin}, not {begin_index}")
        if hasattr(call.stock, "set_begin_index"):
            call.stock.set_begin_index(begin_index)

    def scale_model_input(self, sample: torch.Tensor, timestep: object = None) -> Any:
        """What the model is given for these latents."""
        call = self._call
        if call.run is None:
            return (
                call.stock.scale_model_input(sample, timestep)
                if hasattr(call.stock, "scale_model_input")
                else sample
            )
        call.run.scaled = 1
        return call.run.model_input(sample)

    def step(
        self,
        model_output: torch.Tensor,
        timestep: float | torch.Tensor,
        sample: torch.Tensor,
        eta: float | None = None,
        use_clipped_model_output: bool | None = None,
        generator: Generators = None,
        return_dict: bool = True,
        **others: Any,
    ) -> Any:
        """The next latents, on the device and in the dtype of `sample`. They are computed in float32."""
        call = self._call
        if call.run is None:
            call.say_stock()
            others |= {
                "eta": eta,
                "use_clipped_model_output": use_clipped_model_output,
                "generator": generator,
            }
            others = _config.taken_by(call.stock.step, others)
            return call.stock.step(model_output, timestep, sample, return_dict=return_dict, **others)
        _config.require_one_timestep(others)
        if not torch.compiler.is_compiling():
            call.run.require_next(timestep, call.times)
        # Pipelines pass their default to any scheduler that takes it, though the stock one may not.
        own = call.run.course.eta
        if (eta not in (None, own) and (eta or self._takes_eta)) or use_clipped_model_output:
            raise Error(f"the calibration is for eta={own:g} and no use_clipped_model_output")
        result = call.run.advance(model_output, sample, generator)
        # After a single step, PixArt's pipeline reads a second value, the estimate of x0.
        return SchedulerOutput(prev_sample=result) if return_dict else (result,) * (1 + (call.steps == 1))

    def add_noise(self, original_samples: torch.Tensor, noise: torch.Tensor, timesteps: Any) -> Any:
        call = self._call
        return (call.run.noised if call.run else call.stock.add_noise)(original_samples, noise, timesteps)

    def scale_noise(self, sample: torch.Tensor, timestep: Any, noise: torch.Tensor) -> Any:
        call = self._call
        return (
            call.run.noised(sample, noise, timestep)
            if call.run
            else call.stock.scale_noise(sample, timestep, noise)
        )

    def __len__(self) -> int:
        return len(self.scheduler)


def _keeping(build: Any) -> Any:
    @functools.wraps(build)
    def keep(self: Any, unet: Any, scheduler: Any) -> None:
        build(self, unet, scheduler)
        if isinstance(scheduler, CalibratedScheduler):
            self.scheduler = scheduler

    return keep


# This one pipeline would replace its scheduler by a stock one, and so drop a calibration as it is loaded.
diffusers.DDIMPipeline.__init__ = _keeping(diffusers.DDIMPipeline.__init__)
# A pipeline from the hub may name only libraries that diffusers knows.
diffusers.pipelines.pipeline_loading_utils.LOADABLE_CLASSES[__name__] = {
    "SchedulerMixin": ["save_pretrained", "from_pretrained"]
}
