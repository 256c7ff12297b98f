"""For code in the style of k-diffusion, such as ComfyUI. There `model(x, sigma, **extra_args)` estimates x0.

calibration = calibrate(model, shape, steps=5, extra_args={"cond": embeddings})
images = sampler(calibration)(model, noise * sigmas[0], sigmas, extra_args={"cond": others})
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch

from . import _calibration
from ._calibration import Calibration, require_calibration
from ._core import Error, Level, Schedule
from ._model import Model
from ._stepper import Stepper

__all__ = ["calibrate", "sampler"]

Denoiser = Callable[..., torch.Tensor]


class Sampler(Protocol):
    def __call__(
        self,
        model: Denoiser,
        x: torch.Tensor,
        sigmas: torch.Tensor,
        extra_args: Mapping[str, Any] | None = None,
        callback: Callable[[dict[str, Any]], object] | None = None,
        disable: bool | None = None,
    ) -> torch.Tensor: ...


def calibrate(
    model: Denoiser,
    shape: Sequence[int],
    *,
    steps: int,
    sigma_min: float | None = None,
    sigma_max: float | None = None,
    flow: bool = False,
    extra_args: Mapping[str, Any] | None = None,
    conditions: Mapping[str, Any] | None = None,
    device: str | torch.device | None = None,
    dtype: torch.dtype = torch.float32,
    **options: Any,
) -> Calibration:
    """Fits a solver of this many steps to the model's own long runs.

    Args:
        shape: Of one sample.
        sigma_min: The least sigma that the model knows. By default its own attribute, and so for `sigma_max`.
        flow: Whether x is (1 - sigma) x0 + sigma noise, as for SD3 and Flux, rather than x0 + sigma noise.
        extra_args: Passed to every call.
        conditions: More keywords, whose values have a row for each prompt. Each call gets its own rows.
        device: Of the x that the model is given, with its `dtype`. By default that of its parameters.
        options: As in `chardiff.calibrate`.
    """
    if not isinstance(conditions, Mapping | None):
        raise TypeError("conditions must be a dict of the model's keywords, such as {'cond': embeddings}")
    if flow:
        schedule = Schedule.flow()
    else:
        schedule = Schedule.ve(_bound(model, "sigma_min", sigma_min), _bound(model, "sigma_max", sigma_max))
    if device is None:
        weights = model.parameters() if isinstance(model, torch.nn.Module) else []
        device = next((weight.device for weight in weights), "cpu")

    def denoise(x: torch.Tensor, level: Level, rows: Mapping[str, Any] | None = None) -> torch.Tensor:
        return _denoise(model, x.to(dtype), level, {**(extra_args or {}), **(rows or {})})

    wrapped = Model(denoise, shape, predicts="x0", schedule=schedule, device=device)
    return _calibration.calibrate(wrapped, steps=steps, conditions=conditions, **{"batch": 16, **options})


def sampler(calibration: Calibration) -> Sampler:
    """A function with the signature of k-diffusion's samplers, which runs this calibration.

    It visits the calibration's own levels. Of `sigmas` it uses only the first, to find the noise in x, and
    their number, which must be the calibration's steps plus one.
    """
    require_calibration(calibration)
    grid = calibration.grid
    top = grid.schedule.at_time(grid.schedule.last_time)
    if top.time != top.sigma:
        raise Error(
            "the calibration is not for a model of sigma: make it with chardiff.k_diffusion.calibrate"
        )

    @torch.no_grad()
    def sample(
        model: Denoiser,
        x: torch.Tensor,
        sigmas: torch.Tensor,
        extra_args: Mapping[str, Any] | None = None,
        callback: Callable[[dict[str, Any]], object] | None = None,
        disable: bool | None = None,
    ) -> torch.Tensor:
        first, last = float(sigmas[0]), float(sigmas[-1])
        if len(sigmas) != grid.steps + 1:
            raise Error(f"the calibration is for {grid.steps} steps, but sigmas has {len(sigmas) - 1}")
        # From lower down, x would hold an image, which a run from noise would wipe out.
        if not 0.98 * top.sigma <= first <= (top.sigma if top.alpha < 1 else float("inf")) or last != 0:
            raise Error(
                f"the calibration is for a whole run, from sigma {top.sigma:g} to 0, "
                f"not {first:g} to {last:g}"
            )
        state = (x.float() / first).cpu()  # The library steps it there.
        calibration.start(state)
        stepper = Stepper(calibration.solver, grid, predicts="x0", seed=_seed(state))
        while not stepper.done:
            step, level = stepper.step, stepper.prepare(state)
            given = state.to(x, copy=True)
            denoised = _denoise(model, given, level, extra_args or {})
            if stepper.advance(state, denoised):
                calibration.apply(state, step)
                if callback is not None:
                    sigma = sigmas.new_tensor(level.sigma)
                    callback(
                        {"x": given, "i": step, "sigma": sigma, "sigma_hat": sigma, "denoised": denoised}
                    )
        return (state * grid.end_scale).to(x)

    return sample


def _denoise(model: Denoiser, x: torch.Tensor, level: Level, arguments: Mapping[str, Any]) -> torch.Tensor:
    return model(x, torch.full((len(x),), level.sigma, device=x.device), **arguments)


def _seed(state: torch.Tensor) -> int:
    """For a solver that draws noise. It comes from the state, which the caller's own seed decides."""
    return hash(tuple(state.flatten()[:8].tolist())) % 2**64


def _bound(model: Denoiser, name: str, given: float | None) -> float:
    value = getattr(model, name, None) if given is None else given
    if value is None:
        raise Error(f"the model has no attribute {name}: pass {name}=, or flow=True")
    return float(value)
