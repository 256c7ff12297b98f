"""What a diffusers scheduler says about its model."""

import inspect
from collections.abc import Sequence
from typing import Any

import diffusers
import torch

from .._core import Error, Grid, Level, SchedulerConfig
from .._model import Model
from ._plan import steps_asked

# What diffusers takes for sigma / alpha at zero terminal SNR.
MOST_RATIO = 4096.0
DISTILLED = {"LCMScheduler", "TCDScheduler", "FlowMatchLCMScheduler"}


def stock_copy(scheduler: Any) -> Any:
    """A new scheduler of the same config, in the nearest class that is diffusers' own."""
    if not isinstance(scheduler, diffusers.ConfigMixin) or not hasattr(scheduler, "set_timesteps"):
        raise TypeError(f"expected a diffusers scheduler, got {type(scheduler).__name__}")
    kind = next(kind for kind in type(scheduler).__mro__ if kind.__module__.startswith("diffusers."))
    known = inspect.signature(kind).parameters
    return kind(**{key: value for key, value in scheduler.config.items() if key in known})


def taken_by(function: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    """Pipelines pass what our scheduler takes, of which a stock one may know only some."""
    known = inspect.signature(function).parameters
    return {name: value for name, value in arguments.items() if name in known and value is not None}


def set_timesteps(stock: Any, asked: dict[str, Any], device: Any = None) -> None:
    shifted = {"mu": 0} if stock.config.get("use_dynamic_shifting") else {}
    usable = taken_by(stock.set_timesteps, shifted | asked)
    steps = {} if set(usable) - {"mu"} else {"num_inference_steps": steps_asked(asked)}
    stock.set_timesteps(**usable, **steps, device=device)


class Asked:
    """A scheduler that takes all the ways in which pipelines ask for timesteps."""

    def set_timesteps(
        self,
        num_inference_steps: int | None = None,
        device: str | torch.device | None = None,
        sigmas: Sequence[float] | None = None,
        mu: float | None = None,
        timesteps: Sequence[float] | None = None,
    ) -> None:
        """Begins a run."""
        asked = {
            "num_inference_steps": num_inference_steps,
            "sigmas": sigmas,
            "mu": mu,
            "timesteps": timesteps,
        }
        self._begin({name: value for name, value in asked.items() if value is not None}, device)

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        raise NotImplementedError


def require_one_timestep(options: dict[str, Any]) -> None:
    if options.get("per_token_timesteps") is not None:
        raise Error("a calibrated run has one timestep for all tokens, and cannot take per_token_timesteps")


def read_config(scheduler: Any) -> SchedulerConfig:
    return SchedulerConfig.parse(stock_copy(scheduler).to_json_string())


def divides_by_alpha(scheduler: Any) -> bool:
    """Whether its latents are x / alpha, as in the Euler classes, rather than the model's input x."""
    return float(getattr(stock_copy(scheduler), "init_noise_sigma", 1)) > 1


def clipped_as(config: SchedulerConfig, model: Model) -> Model:
    return model.clipped(*config.clipping) if config.clipping else model


def timesteps(times: Sequence[float], integer: bool | None = None) -> torch.Tensor:
    """By default as integers where they all are, since a learned time embedding takes nothing else."""
    integer = all(float(time).is_integer() for time in times) if integer is None else integer
    return torch.tensor(times, dtype=torch.float64).to(torch.int64 if integer else torch.float32)


def level_at(config: SchedulerConfig, time: float) -> Level:
    """A stock timestep may have been rounded to just past the end of the schedule."""
    return config.schedule.at_time(min(time, config.schedule.last_time))


def grid_of(config: SchedulerConfig, stock: Any) -> Grid:
    """The levels of a stock scheduler whose timesteps are set."""
    times = stock.timesteps[:: stock.order].tolist()
    if getattr(stock, "sigmas", None) is None:
        return Grid.from_times(config.schedule, list(dict.fromkeys(times)))
    return Grid.from_sigmas(config.schedule, stock.sigmas[:: stock.order][: len(times)].tolist())


def sigma_of(config: SchedulerConfig, level: Level) -> float:
    """What diffusers calls sigma."""
    return level.sigma if config.is_flow else min(level.ratio, MOST_RATIO)
