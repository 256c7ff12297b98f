"""What a diffusers scheduler's config says about its model."""

from collections.abc import Sequence
from typing import Any

import torch

from .._core import Level, SchedulerConfig
from .._model import Model


def read_config(scheduler: Any) -> SchedulerConfig:
    if not hasattr(scheduler, "to_json_string"):
        raise TypeError(f"expected a diffusers scheduler, got {type(scheduler).__name__}")
    return SchedulerConfig.parse(scheduler.to_json_string())


def clipped_as(config: SchedulerConfig, model: Model) -> Model:
    return model.clipped(*config.clipping) if config.clipping else model


def timesteps(levels: Sequence[Level]) -> torch.Tensor:
    """As integers where they all are, since a learned time embedding takes nothing else."""
    times = [level.time for level in levels]
    whole = all(time.is_integer() for time in times)
    return torch.tensor(times, dtype=torch.float64).to(torch.int64 if whole else torch.float32)
