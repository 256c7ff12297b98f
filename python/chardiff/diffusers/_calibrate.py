"""Calibration of a diffusers UNet with its scheduler."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch

from .. import _calibration, _core
from .._arrays import FLOAT64, as_floats, whole
from .._core import Error, Query
from .._model import Model
from .._sketch import Sketch
from .._stored import Reporter
from . import _identity
from ._config import clipped_as, read_config, timesteps
from ._scheduler import CalibratedScheduler

# The long runs of calibrations that did not finish, for the next try.
_MEMORIES: "WeakKeyDictionary[torch.nn.Module, _core._Memory]" = WeakKeyDictionary()


def calibrate(
    unet: torch.nn.Module,
    scheduler: Any,
    steps: int,
    sketch: Sketch | None = None,
    *,
    choose: bool = False,
    eta: float | None = None,
    shape: Sequence[int] | None = None,
    inputs: Mapping[str, Any] | None = None,
    unconditional: Mapping[str, Any] | None = None,
    guidance_scale: float = 1,
    guidance_rescale: float = 0,
    condition: str | None = None,
    count: int | None = None,
    batch: int = 64,
    seed: int = 0,
    validate: bool = True,
    progress: Reporter | None = None,
) -> CalibratedScheduler:
    """Calibrates the run that `scheduler` makes in this many steps, and returns a scheduler that replays it.

    Args:
        unet: Called as `unet(x, timestep, **inputs)`, on its own device and in its own dtype.
        sketch: Of the training data, or of its latents. By default, of a long run of the UNet itself.
        choose: Take only the schedule from `scheduler`, and choose the rest: with no sketch, a fitted solver.
        eta: DDIM's.
        shape: Of one sample. By default from the UNet's config.
        inputs: Further arguments of the UNet. Samples take the rows of each tensor in turn, over and over.
        unconditional: The inputs that differ without the condition, for classifier-free guidance.
        condition: A name for the inputs and their guidance, which must be the sketch's.
        count: As in `chardiff.calibrate`.
        batch: The most samples that the UNet is given at once.
    """
    if isinstance(scheduler, CalibratedScheduler):
        scheduler = scheduler.scheduler
    config = read_config(scheduler)
    if (guidance_scale != 1) != (unconditional is not None):
        raise Error("classifier-free guidance needs both unconditional and a guidance_scale other than 1")
    if choose and eta is not None:
        raise Error("eta belongs to the scheduler's own solver, and cannot be combined with choose")
    sampler = None if choose else config.sampler(whole(steps, "steps", 1, bits=31), eta)
    settings = getattr(unet, "config", {})
    shape = _sample_shape(unet) if shape is None else shape
    channels = getattr(settings, "out_channels", None)

    inputs = inputs or {}

    def network(given: Mapping[str, Any]) -> Model:
        return Model(
            _predictor(unet, given),
            shape,
            predicts=config.predicts,
            schedule=config.schedule,
            device=_first_weight(unet).device,
            batch=batch,
            condition=", ".join(_names(given)),
            conditions=_condition_count(inputs, unconditional or {}),
            integer_time=getattr(settings, "time_embedding_type", None) == "learned",
            learned_variance=config.learned_variance if channels is None else channels == 2 * shape[0],
        )

    model = network(inputs)
    if unconditional is not None:
        model = model.classifier_free(network({**inputs, **unconditional}), guidance_scale, guidance_rescale)
    if condition is not None:
        if inputs and not condition:
            raise Error("condition must not be empty when the UNet has inputs")
        model = model._derive(lambda native: native.with_condition(condition))
    memory = _MEMORIES.setdefault(unet, _core.float32.Memory())
    calibration = _calibration.calibrate(
        clipped_as(config, model)._derive(lambda native: native, memory),
        sketch,
        steps=steps,
        solver=sampler.solver if sampler else None,
        grid=sampler.grid if sampler else None,
        count=count,
        batch=batch,
        seed=seed,
        validate=validate,
        start=False,
        progress=progress,
    )
    calibration._native.notes = _identity.describe(
        unet, guidance_scale, guidance_rescale if unconditional else 0
    )
    return CalibratedScheduler(calibration, scheduler)


def _sample_shape(unet: torch.nn.Module) -> tuple[int, ...]:
    settings = getattr(unet, "config", {})
    channels, size = getattr(settings, "in_channels", None), getattr(settings, "sample_size", None)
    if channels is None or size is None:
        raise Error("the UNet's config has no in_channels or sample_size; pass shape")
    if not isinstance(size, int):
        return (channels, *size)
    layers = {type(layer) for layer in unet.modules()}
    return (
        (channels, size)
        if torch.nn.Conv1d in layers and torch.nn.Conv2d not in layers
        else (channels, size, size)
    )


def _first_weight(unet: torch.nn.Module) -> torch.Tensor:
    """It gives the device and the dtype."""
    tensors = (*unet.parameters(), *unet.buffers())
    return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))


def _map_tensors(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_tensors(value[key], change) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_map_tensors(item, change) for item in value]
    return change(value) if isinstance(value, torch.Tensor) else value


def _names(value: Any, name: str = "") -> list[str]:
    """The parts of a condition's name, as the command makes them of a graph's inputs."""
    if isinstance(value, Mapping):
        return [part for key in sorted(value) for part in _names(value[key], f"{name}.{key}".lstrip("."))]
    if isinstance(value, list | tuple):
        return _names(dict(enumerate(value)), name)
    if not isinstance(value, torch.Tensor):
        return [f"{name}={value}"]
    return [_core.input_name(name, as_floats(value, name, FLOAT64).reshape(value.shape[:1].numel(), -1))]


def _condition_count(*all_inputs: Mapping[str, Any]) -> int:
    """After this many samples, the rows of every tensor come round again together."""
    rows: list[int] = []
    _map_tensors(all_inputs, lambda tensor: rows.extend(tensor.shape[:1]))
    return math.lcm(*rows) if rows else 0


def _predictor(unet: torch.nn.Module, inputs: Mapping[str, Any]) -> Callable[[torch.Tensor, Query], Any]:
    weight = _first_weight(unet)

    def predict(x: torch.Tensor, query: Query) -> Any:
        def own_rows(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.ndim > 0:
                tensor = tensor[torch.tensor(query.conditions) % len(tensor)]
            return tensor.to(weight.device, weight.dtype if tensor.is_floating_point() else tensor.dtype)

        time = timesteps([query])[0].to(weight.device)
        if "Transformer" in type(unet).__name__:
            time = time.expand(len(x))  # Their pipelines give them one for each sample.
        output = unet(x.to(weight.dtype), time, **_map_tensors(inputs, own_rows))
        return output if isinstance(output, torch.Tensor) else output[0]

    return predict
