"""A bare network as a model, with its scheduler's conventions."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .. import _core
from .._arrays import FLOAT64, as_floats
from .._core import Error, Query, RunOutline, Sampler
from .._model import Model
from ._config import clipped_as, grid_of, read_config, set_timesteps, stock_copy, timesteps
from ._layout import Layout
from ._plan import Plan

# The flow transformers whose pipelines pass the scheduler's timestep and latents as they are.
DIRECT = {"SD3Transformer2DModel", "SanaTransformer2DModel", "WanTransformer3DModel"}


def network_job(
    unet: torch.nn.Module,
    scheduler: Any,
    counts: list[int],
    batch: int,
    sketched: bool,
    *,
    choose: bool = False,
    eta: float | None = None,
    shape: Sequence[int] | None = None,
    inputs: Mapping[str, Any] | None = None,
    unconditional: Mapping[str, Any] | None = None,
    guidance_scale: float = 1,
    guidance_rescale: float = 0,
    condition: str | None = None,
) -> tuple[Model, list[tuple[Plan, RunOutline]]]:
    """The model, and what to fit for each number of steps."""
    config = read_config(scheduler)
    if guidance_scale > 1 and unconditional is None:
        raise Error("classifier-free guidance needs both unconditional and a guidance_scale above 1")
    if guidance_scale <= 1:  # Pipelines take that as no guidance.
        unconditional, guidance_scale, guidance_rescale = None, 1, 0
    if choose and eta is not None:
        raise Error("eta belongs to the scheduler's own solver, and cannot be combined with choose")
    if config.is_flow and (kind := _transformer_class(unet)) and kind not in DIRECT:
        raise Error(f"only its pipeline knows how {kind} is called: use calibrate(pipeline, steps=N)")
    if eta and not sketched:
        raise Error("a fitted run draws no fresh noise, so eta needs a sketch")
    stock = stock_copy(scheduler)

    def sampler_of(steps: int) -> Sampler:
        if not config.is_flow or stock.config.get("use_dynamic_shifting"):
            return config.sampler(steps, eta)
        set_timesteps(stock, {"num_inference_steps": steps})
        return Sampler(config.solver(steps, eta), grid_of(config, stock))

    own = [None if choose else sampler_of(steps) for steps in counts]
    set_timesteps(stock, {"num_inference_steps": counts[0]})
    whole = not stock.timesteps.is_floating_point() and not config.is_flow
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
            device="cpu",
            batch=batch,
            condition=", ".join(_names(given)),
            conditions=_condition_count(inputs, unconditional or {}),
            integer_time=whole or getattr(settings, "time_embedding_type", None) == "learned",
            learned_variance=config.learned_variance if channels is None else channels == 2 * shape[0],
        )

    model = network(inputs)
    if unconditional is not None:
        model = model.classifier_free(network({**inputs, **unconditional}), guidance_scale, guidance_rescale)
    if condition is not None:
        if inputs and not condition:
            raise Error("condition must not be empty when the UNet has inputs")
        model = model._derive(lambda native: native.with_condition(condition))
    # Without a sketch the solver is fitted, on the scheduler's own levels.
    return clipped_as(config, model), [
        (
            Plan(steps, Layout.plain(model.shape), integer=whole or None),
            RunOutline(steps, sampler.solver if sketched else None, sampler.grid)
            if sampler
            else RunOutline(steps),
        )
        for steps, sampler in zip(counts, own, strict=True)
    ]


def _unwrapped(unet: torch.nn.Module) -> torch.nn.Module:
    return getattr(unet, "_orig_mod", unet)  # torch.compile's.


def _transformer_class(unet: torch.nn.Module) -> str:
    """The name of the diffusers transformer that this is, or is derived from."""
    kinds = type(_unwrapped(unet)).__mro__
    return next(
        (kind.__name__ for kind in kinds if kind.__module__.startswith("diffusers.models.transformers")), ""
    )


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


def _place(unet: torch.nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where it computes. Its weights may be stored in another precision, or be offloaded."""
    tensors = (*unet.parameters(), *unet.buffers())
    weight = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    device = getattr(unet, "device", weight.device)
    if torch.device(device).type == "meta":
        device = "cpu"  # Its hooks move the inputs.
    return torch.device(device), getattr(unet, "dtype", weight.dtype)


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
    device, dtype = _place(unet)
    by_name = "timestep" in inspect.signature(type(_unwrapped(unet)).forward).parameters
    for_each = bool(_transformer_class(unet))  # Their pipelines give them a timestep for each sample.

    def predict(x: torch.Tensor, query: Query) -> Any:
        def own_rows(tensor: torch.Tensor) -> torch.Tensor:
            if tensor.ndim > 0:
                tensor = tensor[torch.tensor(query.conditions) % len(tensor)]
            return tensor.to(device, dtype if tensor.is_floating_point() else tensor.dtype)

        time = timesteps([query.time])[0].to(device)
        time = time.expand(len(x)) if for_each else time
        x, others = x.to(device, dtype), _map_tensors(inputs, own_rows)
        output = unet(x, timestep=time, **others) if by_name else unet(x, time, **others)
        return output if isinstance(output, torch.Tensor) else output[0]

    return predict
