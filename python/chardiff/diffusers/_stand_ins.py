"""Schedulers that take no steps. They let a pipeline show how it runs, and answer as a model."""

import copy
from collections.abc import Callable
from typing import Any, Self

import torch
from diffusers.schedulers.scheduling_utils import SchedulerOutput

from .._core import Error
from . import _config, _plan


class Stop(BaseException):
    """Ends a pipeline's call once it has shown what was wanted, so that nothing is decoded."""


class StandIn(_config.Asked):
    """On its own, it stops the call once the prompts are encoded and timesteps are asked for."""

    order = 1
    init_noise_sigma = 1.0
    timesteps: torch.Tensor
    idle = False  # Whether the networks' next answers will go unread.

    def __init__(self, scheduler: Any) -> None:
        self._stock, self.states = scheduler, 1
        self._parts: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def __deepcopy__(self, memo: object) -> Self:
        """A pipeline copies its scheduler for a second state, such as audio, and steps the two in turn."""
        self.states += 1
        return self

    def _joined(self, sample: torch.Tensor, output: torch.Tensor) -> list[torch.Tensor]:
        """The state and the answer, once all of a step's parts are in. Several states are laid end to end."""
        self._parts.append((sample, output))
        if len(self._parts) < self.states:
            return []
        parts, self._parts = self._parts, []
        if self.states == 1:
            return [sample, output]
        return [
            torch.cat([x.flatten(1) for x in each], 1)[:, None, None] for each in zip(*parts, strict=True)
        ]

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        self.asked = asked
        raise Stop

    def set_begin_index(self, begin_index: int = 0) -> None:
        pass

    def scale_model_input(self, sample: torch.Tensor, timestep: Any = None) -> torch.Tensor:
        return sample

    def add_noise(self, original_samples: torch.Tensor, noise: torch.Tensor, timesteps: Any) -> torch.Tensor:
        return noise.clone()

    def scale_noise(self, sample: torch.Tensor, timestep: Any, noise: torch.Tensor) -> torch.Tensor:
        return self.add_noise(sample, noise, timestep)

    def network_called(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        pass


class Survey(StandIn):
    """Offers the stock scheduler's timesteps, and records what the pipeline does with them."""

    def __init__(self, scheduler: Any, sigma_at: Callable[[float], float]) -> None:
        super().__init__(copy.deepcopy(scheduler))
        self.sigma_at = sigma_at
        self.calls: list[tuple[float, torch.Tensor, torch.Tensor]] = []  # Each timestep, state and answer.
        self.scaled: torch.Size | None = None
        self.direct = False
        self._inputs: tuple[Any, ...] = ()

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        self.given, self.steps = _plan.levels_given(asked), _plan.steps_asked(asked)
        _config.set_timesteps(self._stock, asked)
        # Solvers of two calls list the levels between steps too, and PNDM repeats some.
        times = self._stock.timesteps[:: self._stock.order].unique(sorted=True).flip(0)
        self.timesteps = times.to(device)
        self.sigmas = torch.tensor([*map(self.sigma_at, times.tolist()), 0.0])
        own = torch.as_tensor(getattr(self._stock, "sigmas", self.sigmas)).cpu()
        self.follows_schedule = bool((self.sigmas[:, None] - own).abs().amin(1)[:-1].max() < 0.005)

    def scale_model_input(self, sample: torch.Tensor, timestep: Any = None) -> torch.Tensor:
        self.scaled = sample.shape[1:]
        return sample

    def network_called(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        self._inputs = () if options else arguments

    def step(
        self, model_output: torch.Tensor, timestep: Any, sample: torch.Tensor, *others: Any, **options: Any
    ) -> Any:
        _config.require_one_timestep(options)
        self.direct = len(self._inputs) == 2 and self._inputs[0] is sample and self._inputs[1] is timestep
        time = float(torch.as_tensor(timestep).flatten()[0])
        if whole := self._joined(sample.clone(), model_output):
            self.calls.append((time, whole[0], whole[1]))
            if time == float(self.timesteps[-1]):
                raise Stop
        return SchedulerOutput(sample.clone())


class Probe(StandIn):
    """Has the pipeline answer at one state and timestep.

    Not every pipeline takes `latents`, and those that do read them in several ways. But each goes on from
    what `step` returns. So the first step is idle and returns x, and the second is handed the answer.
    """

    def __init__(self, scheduler: Any, survey: Survey, x: torch.Tensor, time: float) -> None:
        super().__init__(scheduler)
        self._survey, self._x, self._time = survey, x, time
        self.idle = True

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        # A pipeline may skip some, and its guidance may depend on their number.
        count = max(3, len(self._survey.timesteps))
        self.timesteps = torch.full((count,), self._time, dtype=torch.float64).to(
            device, self._survey.timesteps.dtype
        )
        self.sigmas = torch.tensor([self._survey.sigma_at(self._time)] * count + [0.0])

    def add_noise(self, original_samples: torch.Tensor, noise: torch.Tensor, timesteps: Any) -> torch.Tensor:
        """Inpainting mixes this into the state, which must stay x."""
        return noise.clone() if self.idle else self._x.to(noise)

    def step(
        self, model_output: torch.Tensor, timestep: Any, sample: torch.Tensor, *others: Any, **options: Any
    ) -> Any:
        x, done = self._x, sum(part[0].numel() for part, _ in self._parts)
        whole = self._joined(sample, model_output)
        if self.idle:
            self.idle = not whole
            torch.set_grad_enabled(x.requires_grad)
            if self.states > 1:
                x = x.flatten(1)[:, done : done + sample[0].numel()].reshape(sample.shape)
            # With guidance, DiT's pipeline holds each state twice.
            return SchedulerOutput(torch.cat([x.to(sample)] * max(1, len(sample) // len(x))))
        if not whole:
            return SchedulerOutput(sample)
        self.state, self.answer = (each[: len(x)] for each in whole)
        if self.state.shape != self._x.shape or not torch.allclose(
            self.state.float().cpu(), self._x, 0.01, 1e-4
        ):
            raise Error(
                "this pipeline cannot be calibrated: its loop does not keep one state for its scheduler"
            )
        raise Stop
