"""Whether a pipeline runs the network and the guidance that a calibration was made for."""

import inspect
import json
from typing import Any

import diffusers
import torch

from .._core import Error

# Rounding to bfloat16 moves weights by under half of this, and fine-tuning by more.
TOLERANCE = 0.005


def _tensors(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        name.replace("_orig_mod.", ""): tensor  # torch.compile's wrapper.
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point() and tensor.numel() > 0
    }


def _excerpt(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten()[:: max(1, tensor.numel() // 8)][:8].float()


def describe(network: torch.nn.Module, guidance_scale: float, guidance_rescale: float) -> dict[str, str]:
    """A calibration's notes. A few values of some of the weights stand for them all."""
    held = [(name, tensor) for name, tensor in _tensors(network).items() if not tensor.is_meta]
    weights = {name: _excerpt(tensor).tolist() for name, tensor in held[:: max(1, len(held) // 64)]}
    return {
        "weights": json.dumps(weights),
        "guidance_scale": repr(float(guidance_scale)),
        "guidance_rescale": repr(float(guidance_rescale)),
    }


def network_of(pipeline: Any) -> torch.nn.Module | None:
    found = (getattr(pipeline, name, None) for name in ("unet", "transformer"))
    return next((network for network in found if network is not None), None)


def calling_pipeline(scheduler: object) -> tuple[Any, dict[str, Any]]:
    """The pipeline that is now calling this scheduler, if any, and its arguments.

    diffusers tells a scheduler nothing of either, so they are read from the stack.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        owner = frame.f_locals.get("self") if frame.f_code.co_name == "__call__" else None
        if isinstance(owner, diffusers.DiffusionPipeline) and getattr(owner, "scheduler", None) is scheduler:
            return owner, dict(frame.f_locals)
    return None, {}


def require_same(notes: dict[str, str], pipeline: Any, arguments: dict[str, Any]) -> None:
    network = network_of(pipeline)
    if network is None or "weights" not in notes:
        return
    scale = float(arguments.get("guidance_scale") or 1)
    if not getattr(pipeline, "do_classifier_free_guidance", scale > 1):
        scale = 1
    rescale = float(arguments.get("guidance_rescale") or 0) if scale != 1 else 0
    for name, given in (("guidance_scale", scale), ("guidance_rescale", rescale)):
        if given != float(notes[name]):
            raise Error(
                f"the calibration is for {name}={float(notes[name]):g}, not {given:g}; "
                "pass that to the pipeline, or calibrate again"
            )
    tensors, gaps = _tensors(network), []
    for recorded_name, values in json.loads(notes["weights"]).items():
        # The network may have been calibrated inside a wrapper, whose names have a prefix.
        parts = recorded_name.split(".")
        name = next(filter(tensors.__contains__, (".".join(parts[k:]) for k in range(len(parts)))), "")
        if not name or min(8, tensors[name].numel()) != len(values):
            raise Error(
                f"the calibration is for another network: this one has no such weight as {recorded_name}"
            )
        if not tensors[name].is_meta:  # Offloaded.
            recorded = torch.tensor(values)
            gaps.append(float((_excerpt(tensors[name]).cpu() - recorded).norm() / (recorded.norm() + 1e-4)))
    if max(gaps, default=0) > TOLERANCE:
        raise Error(f"the calibration is for other weights: some differ by {max(gaps):.1%}; calibrate again")
