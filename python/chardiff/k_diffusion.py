"""For code in the style of k-diffusion, such as ComfyUI. There `model(x, sigma, **extra_args)` estimates x0.

calibration = calibrate(model, shape, steps=5, extra_args={"cond": embeddings})
images = sampler(calibration)(model, noise * sigmas[0], sigmas, extra_args={"cond": others})
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch.nn import functional

from . import _calibration, _core
from ._calibration import Calibration, require_calibration
from ._core import Error, Grid, Level, Schedule
from ._model import Model
from ._stepper import Stepper
from ._torch.steps import clipped, plain_steps, steps_of

__all__ = ["calibrate", "sampler", "sigmas"]

Denoiser = Callable[..., torch.Tensor]
Callback = Callable[[dict[str, Any]], object]

# Stands for sigma / alpha at zero terminal SNR.
_MOST_RATIO = 4096.0


class Sampler(Protocol):
    def __call__(
        self,
        model: Denoiser,
        x: torch.Tensor,
        sigmas: torch.Tensor,
        extra_args: Mapping[str, Any] | None = None,
        callback: Callback | None = None,
        disable: bool | None = None,
    ) -> torch.Tensor: ...


def calibrate(
    model: Denoiser,
    shape: Sequence[int],
    *,
    steps: int,
    sigma_min: float | None = None,
    sigma_max: float | None = None,
    flow: bool | None = None,
    extra_args: Mapping[str, Any] | None = None,
    conditions: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    dtype: torch.dtype = torch.float32,
    **options: Any,
) -> Calibration:
    """Fits a solver of this many steps to the model's own long runs. Images may later have other sizes.

    Args:
        shape: Of one sample.
        sigma_min: The least sigma that the model knows. By default its own attribute, and so for `sigma_max`.
        flow: Whether x is (1 - sigma) x0 + sigma noise, as for SD3 and Flux, rather than x0 + sigma noise. By
            default ComfyUI's `model_sampling` says which, or else it is so if sigma ends at 1.
        extra_args: Passed to every call.
        conditions: More keywords, whose values have a row for each prompt. Each call gets its own rows.
        device: Of the x that the model is given, with its `dtype`. By default that of its parameters.
        options: As in `chardiff.calibrate`.
    """
    if not isinstance(conditions, Mapping | None):
        raise TypeError("conditions must be a dict of the model's keywords, such as {'cond': embeddings}")
    if (sampling := _sampling_of(model)) is not None and (flow, sigma_min, sigma_max) == (None, None, None):
        schedule = _schedule_of(sampling)
    elif flow or (flow is None and _bound(model, "sigma_max", sigma_max) <= 1):
        schedule = Schedule.flow()
    else:
        schedule = Schedule.ve(_bound(model, "sigma_min", sigma_min), _bound(model, "sigma_max", sigma_max))
    if device is None:
        weights = model.parameters() if isinstance(model, torch.nn.Module) else []
        device = next((weight.device for weight in weights), "cpu")

    def denoise(x: torch.Tensor, level: Level, rows: Mapping[str, Any] | None = None) -> torch.Tensor:
        given, sigma = _arguments(x, level, schedule.is_flow)
        return model(given.to(dtype), sigma, **{**(extra_args or {}), **(rows or {})})

    wrapped = Model(denoise, shape, predicts="x0", schedule=schedule, device=device)
    options = {"batch": 16, "any_size": len(shape) > 2, **options}
    return _calibration.calibrate(wrapped, steps=steps, conditions=conditions, **options)


def sigmas(calibration: Calibration) -> torch.Tensor:
    """The levels that a calibration visits."""
    require_calibration(calibration)
    return _sigmas(calibration.grid, calibration.grid.schedule.is_flow)


def sampler(calibration: Calibration) -> Sampler:
    """A function with the signature of k-diffusion's samplers, which runs this calibration on x's device.

    That takes its own `sigmas`, or as many others from pure noise to 0. Any other run, or a size that it does
    not serve, is made by UniPC on the sigmas that are given.
    """
    require_calibration(calibration)

    @torch.no_grad()
    def sample(
        model: Denoiser,
        x: torch.Tensor,
        sigmas: torch.Tensor,
        extra_args: Mapping[str, Any] | None = None,
        callback: Callback | None = None,
        disable: bool | None = None,
    ) -> torch.Tensor:
        sampling, given = _sampling_of(model), sigmas.tolist()
        flow = calibration.grid.schedule.is_flow if sampling is None else _is_flow(sampling)
        run = _Run(model, x, flow, extra_args or {}, callback)
        if len(given) < 2:
            return x
        if _is_for(calibration, given, flow) and (shape := run.shape_for(calibration)):
            return run.calibrated(calibration.resized(shape), given[0])
        warnings.warn(
            f"the calibration is not for these {len(given) - 1} steps at this size, so UniPC takes them",
            stacklevel=3,
        )
        return run.plain(given)

    return sample


def _is_for(calibration: Calibration, given: list[float], flow: bool) -> bool:
    grid = calibration.grid
    if len(given) != grid.steps + 1 or flow != grid.schedule.is_flow:
        return False
    own = _sigmas(grid, flow).tolist()
    if calibration._native.part_way:
        return bool(np.allclose([given[0], given[-1]], [own[0], own[-1]], 1e-3))
    top = grid.schedule.at_time(grid.schedule.last_time)
    # From lower down, x would hold an image, which a run from noise would wipe out.
    from_noise = given[0] >= 0.999 * top.sigma if flow else given[0] >= 0.98 * min(top.ratio, _MOST_RATIO)
    return bool(np.allclose(given, own, 1e-3)) or (from_noise and given[-1] == own[-1])


class _Run:
    """One call of a sampler. It takes states to the model's scale and shape, and answers back."""

    def __init__(
        self, model: Any, x: torch.Tensor, flow: bool, extra: Mapping[str, Any], callback: Callback | None
    ) -> None:
        self._model, self._x, self._flow, self._extra, self._callback = model, x, flow, extra, callback
        self._packed = False
        self._clipping: tuple[float, float] | None = None
        self._denoised = x

    def shape_for(self, calibration: Calibration) -> tuple[int, ...] | None:
        """That of x as the calibration sees it, if it serves that. Some pipelines pack 2 x 2 blocks."""
        channels, *sides = self._x.shape[1:]
        packed = "order" in calibration._native.notes and calibration.shape[0] == 4 * channels
        if packed and len(sides) > 1 and not (sides[-2] % 2 or sides[-1] % 2):
            channels, sides[-2:] = 4 * channels, [sides[-2] // 2, sides[-1] // 2]
        axes = len(calibration.shape) - 1
        if math.prod(sides[: len(sides) - axes]) == 1 or len(sides) < axes:  # An image may have one frame.
            sides = [1] * (axes - len(sides)) + sides[max(0, len(sides) - axes) :]
        shape = (channels, *sides)
        served = shape == calibration.shape or calibration._native.resizes_to(shape)
        self._packed = served and packed
        return shape if served else None

    def calibrated(self, calibration: Calibration, first: float) -> torch.Tensor:
        grid, make = calibration.grid, steps_of(calibration)
        self._clipping = calibration._native.model.clipping
        if calibration._native.part_way:
            assert make is not None
            return self._walk(
                make(self._x.device), grid, self._inward(self._x) * _scale(grid.levels[0], self._flow)
            )
        # ComfyUI keeps the noise that it mixed with the latent.
        kept = getattr(self._model, "noise", None) if _sampling_of(self._model) is not None else None
        noise = self._inward(self._x / first if kept is None else kept)
        if make is None:
            return self._walk_on_host(calibration, noise)
        steps = make(self._x.device)
        return self._walk(steps, grid, steps.start(noise))

    def plain(self, given: list[float]) -> torch.Tensor:
        schedule = Schedule.flow() if self._flow else Schedule.ve(min(filter(None, given)) / 2, max(given))
        grid = Grid.from_ratios(
            schedule, [sigma / (max(1 - sigma, 1e-9) if self._flow else 1) for sigma in given]
        )
        make = plain_steps(_core.default_solver(), grid)
        assert make is not None
        return self._walk(make(self._x.device), grid, self._x.float())

    def _walk(self, steps: Any, grid: Grid, x: torch.Tensor) -> torch.Tensor:
        indices, history = torch.arange(grid.steps, device=x.device), None
        for step, level in enumerate(grid.levels[:-1]):
            x, history = steps.advance(indices[step : step + 1], x, self._clean(x, level, step), history)
        return self._result(x, grid)

    def _walk_on_host(self, calibration: Calibration, noise: torch.Tensor) -> torch.Tensor:
        x = noise.reshape(-1, *calibration.shape).cpu().clone()
        calibration.start(x)
        # A solver's own noise follows from the state, which the caller's seed decides.
        seed = hash(tuple(x.flatten()[:8].tolist())) % 2**64
        stepper, told = Stepper(calibration.solver, calibration.grid, predicts="x0", seed=seed), -1
        while not stepper.done:
            step, level = stepper.step, stepper.prepare(x)
            clean = self._clean(x.to(noise).reshape(noise.shape), level, None if step == told else step)
            told = step
            if stepper.advance(x, clean.reshape(x.shape)):
                calibration.apply(x, step)
        return self._result(x.to(noise).reshape(noise.shape), calibration.grid)

    def _clean(self, x: torch.Tensor, level: Level, step: int | None) -> torch.Tensor:
        given, sigma = _arguments(self._outward(x), level, self._flow)
        given = given.to(self._x.dtype)
        self._denoised = self._model(given, sigma, **self._extra)
        if self._callback is not None and step is not None:
            self._callback(
                {"x": given, "i": step, "sigma": sigma[0], "sigma_hat": sigma[0], "denoised": self._denoised}
            )
        return clipped(self._inward(self._denoised), self._clipping)

    def _result(self, x: torch.Tensor, grid: Grid) -> torch.Tensor:
        last = grid.levels[-1]
        x = self._outward(x) * (grid.end_scale if last.sigma == 0 else 1 / _scale(last, self._flow))
        # What inpainting keeps is in the last estimate alone.
        if last.sigma == 0 and (mask := self._extra.get("denoise_mask")) is not None:
            x = self._denoised.float().lerp(x, mask.to(x))
        return x.to(self._x.dtype)

    def _inward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pixel_unshuffle(x.float().flatten(1, -3), 2) if self._packed else x.float()

    def _outward(self, x: torch.Tensor) -> torch.Tensor:
        return functional.pixel_shuffle(x, 2).reshape(self._x.shape) if self._packed else x


def _scale(level: Level, flow: bool) -> float:
    """Our state, over the model's x."""
    return 1.0 if flow else max(level.alpha, level.sigma / _MOST_RATIO) if level.alpha < 1 else 1.0


def _sigmas(grid: Grid, flow: bool) -> torch.Tensor:
    return torch.tensor([level.sigma / _scale(level, flow) for level in grid.levels])


def _arguments(x: torch.Tensor, level: Level, flow: bool) -> tuple[torch.Tensor, torch.Tensor]:
    scale = _scale(level, flow)
    return x / scale, torch.full((len(x),), level.sigma / scale, device=x.device)


def _sampling_of(model: Any) -> Any:
    """ComfyUI's account of a model's noise, under whatever wraps that."""
    while model is not None and not hasattr(model, "model_sampling"):
        model = getattr(model, "inner_model", None)
    return getattr(model, "model_sampling", None)


def _is_flow(sampling: Any) -> bool:
    """By how it mixes noise with an image, as its classes come and go."""
    weights = sampling.noise_scaling(torch.tensor(0.5), torch.tensor([[1.0, 0]]), torch.tensor([[0, 1.0]]))
    if weights.tolist() not in ([[0.5, 0.5]], [[0.5, 1]]):
        raise Error("this model's state is neither x0 + sigma noise nor (1 - sigma) x0 + sigma noise")
    return bool(weights[0, 1] < 1)


def _schedule_of(sampling: Any) -> Schedule:
    """As diffusers' configs give it, so that a calibration serves there too."""
    if _is_flow(sampling):
        return Schedule.flow(1000)
    if not hasattr(sampling, "num_timesteps"):
        return Schedule.ve(float(sampling.sigma_min), float(sampling.sigma_max))
    signal = 1 / (1 + sampling.sigmas.double().cpu().numpy() ** 2)
    return Schedule.from_betas((1 - signal / np.append(1, signal[:-1])).tolist())


def _bound(model: Denoiser, name: str, given: float | None) -> float:
    value = getattr(model, name, None) if given is None else given
    if value is None:
        raise Error(f"the model has no attribute {name}: pass {name}=, or flow=True")
    return float(value)
