"""Schedulers that take no steps. They let a pipeline show how it runs, and answer as a model."""

import copy
import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

import torch
from diffusers.schedulers.scheduling_utils import SchedulerOutput

from .._core import Error
from . import _frames, _identity, _plan


class Stop(BaseException):
    """Ends a pipeline's call once it has shown what was wanted, so that nothing is decoded."""


class StandIn:
    """On its own, it stops the call as soon as the prompts are encoded."""

    order = 1
    init_noise_sigma = 1.0
    timesteps: torch.Tensor

    def __init__(self, scheduler: Any) -> None:
        self._stock = scheduler

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def set_timesteps(
        self,
        num_inference_steps: int | None = None,
        device: Any = None,
        sigmas: Any = None,
        mu: float | None = None,
        timesteps: Any = None,
    ) -> None:
        asked = {
            "num_inference_steps": num_inference_steps,
            "sigmas": sigmas,
            "mu": mu,
            "timesteps": timesteps,
        }
        self._begin({name: value for name, value in asked.items() if value is not None}, device)

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        raise Stop

    def set_begin_index(self, begin_index: int = 0) -> None:
        pass

    def scale_model_input(self, sample: torch.Tensor, timestep: Any = None) -> torch.Tensor:
        return sample

    def add_noise(self, original_samples: torch.Tensor, noise: torch.Tensor, timesteps: Any) -> torch.Tensor:
        return noise.clone()

    def scale_noise(self, sample: torch.Tensor, timestep: Any, noise: torch.Tensor) -> torch.Tensor:
        return noise.clone()


class Survey(StandIn):
    """Offers the stock scheduler's timesteps, and records what the pipeline does with them."""

    def __init__(self, scheduler: Any, sigma_at: Callable[[float], float]) -> None:
        super().__init__(copy.deepcopy(scheduler))
        self._sigma_at = sigma_at
        self.calls: list[tuple[float, torch.Tensor, torch.Tensor]] = []  # Each timestep, state and answer.
        self.loop: CodeType | None = None  # The function that calls `step`.
        self.names: list[str] = []  # Its variables that hold the state.
        self.noise_name = ""
        self.scaled: torch.Size | None = None

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        known = inspect.signature(self._stock.set_timesteps).parameters
        self.given = _plan.levels_given(sigmas=asked.get("sigmas"), timesteps=asked.get("timesteps"))
        self.steps = asked.get("num_inference_steps") or len(next(iter(self.given.values())))
        usable = {name: value for name, value in asked.items() if name in known}
        self._stock.set_timesteps(
            **(usable if set(usable) - {"mu"} else {**usable, "num_inference_steps": self.steps})
        )
        # Solvers of two calls list the levels between steps too, and PNDM repeats some.
        times = self._stock.timesteps[:: self._stock.order].unique(sorted=True).flip(0)
        self.timesteps = times.to(device)
        self.sigmas = torch.tensor([*map(self._sigma_at, times.tolist()), 0.0])
        own = torch.as_tensor(getattr(self._stock, "sigmas", self.sigmas)).cpu()
        self.follows_schedule = bool((self.sigmas[:, None] - own).abs().amin(1)[:-1].max() < 0.005)
        pipeline, self._variables = _frames.calling_pipeline(self)
        self.settings = _identity.settings_of(pipeline, self._variables)
        self.part = _plan.part_of(self._variables)

    def scale_model_input(self, sample: torch.Tensor, timestep: Any = None) -> torch.Tensor:
        self.scaled = sample.shape[1:]
        return sample

    def step(
        self, model_output: torch.Tensor, timestep: Any, sample: torch.Tensor, *others: Any, **options: Any
    ) -> Any:
        if not self.calls:
            frame = next(_frames.callers())
            self.loop = frame.f_code
            self.names = [name for name, value in frame.f_locals.items() if _same(value, sample)]
            if "latents" not in self._variables:  # Or it might be the caller's own tensor.
                self.noise_name = next(
                    (name for name, value in self._variables.items() if value is sample), ""
                )
        time = float(torch.as_tensor(timestep).flatten()[0])
        self.calls.append((time, sample.clone(), model_output))
        if time == float(self.timesteps[-1]):
            raise Stop
        return SchedulerOutput(sample.clone())


def _same(value: Any, sample: torch.Tensor) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.shape == sample.shape
        and torch.equal(value.to(sample), sample)
    )


class Probe(StandIn):
    """Has the pipeline answer at one state and timestep.

    Not every pipeline takes `latents`, and those that do read them in several ways. But each holds its state
    in a variable when it starts to loop over the timesteps, and at that moment x is written there.
    """

    def __init__(self, scheduler: Any, survey: Survey, x: torch.Tensor, time: float) -> None:
        super().__init__(scheduler)
        self._survey, self._x, self._time = survey, x, time

    def _begin(self, asked: dict[str, Any], device: Any) -> None:
        # A pipeline may skip some, and its guidance may depend on their number.
        count = len(self._survey.timesteps)
        times = torch.full((count,), self._time, dtype=torch.float64).to(self._survey.timesteps.dtype)
        self.timesteps = _Watched.of(times.to(device), self._write)
        self.sigmas = torch.tensor([self._survey._sigma_at(self._time)] * count + [0.0])

    def _write(self) -> None:
        frame = next((frame for frame in _frames.callers() if frame.f_code is self._survey.loop), None)
        for name in self._survey.names if frame else ():
            state = frame and frame.f_locals.get(name)
            if isinstance(state, torch.Tensor) and state.shape[1:] == self._x.shape[1:]:
                # With guidance, DiT's pipeline holds each state twice.
                state.copy_(torch.cat([self._x] * max(1, len(state) // len(self._x))))

    def step(
        self, model_output: torch.Tensor, timestep: Any, sample: torch.Tensor, *others: Any, **options: Any
    ) -> Any:
        self.state, self.answer = sample[: len(self._x)], model_output[: len(self._x)]
        if self.state.shape != self._x.shape or not torch.allclose(
            self.state.float().cpu(), self._x, 0.01, 1e-4
        ):
            raise Error(
                "this pipeline cannot be calibrated: its loop does not keep one state for its scheduler"
            )
        raise Stop


class _Watched(torch.Tensor):
    """A tensor that says when a loop over it, or over a part of it, begins."""

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]
    _tell: Callable[[], None]

    @classmethod
    def of(cls, tensor: torch.Tensor, tell: Callable[[], None]) -> "_Watched":
        watched = tensor.as_subclass(cls)
        watched._tell = tell
        return watched

    def __getitem__(self, index: Any) -> torch.Tensor:
        part = super().__getitem__(index)
        return self.of(part, self._tell) if isinstance(index, slice) else part

    def to(self, *arguments: Any, **options: Any) -> torch.Tensor:
        return self.of(super().to(*arguments, **options), self._tell)

    def __iter__(self) -> Iterator[torch.Tensor]:
        self._tell()
        return iter(self.unbind())
