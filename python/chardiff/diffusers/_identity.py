"""Whether a pipeline runs the network and the settings that a calibration was made for."""

import json
import re
from typing import Any

import torch

from .._core import Error

# Rounding to bfloat16 moves weights by under half of this, and fine-tuning by more.
TOLERANCE = 0.005
SETTINGS = re.compile(r"guidance|cfg|^(height|width|num_frames)$")


def network_of(pipeline: Any) -> torch.nn.Module | None:
    found = (getattr(pipeline, name, None) for name in ("unet", "transformer", "transformer_2"))
    return next((network for network in found if network is not None), None)


def _tensors(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        name.replace("_orig_mod.", ""): tensor  # torch.compile's wrapper.
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point() and tensor.numel() > 0
    }


def _excerpt(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten()[:: max(1, tensor.numel() // 8)][:8].float()


def describe(network: torch.nn.Module | None) -> str:
    """A few values of some of the weights, which stand for them all."""
    tensors = {} if network is None else _tensors(network)
    held = [(name, tensor) for name, tensor in tensors.items() if not tensor.is_meta]
    return json.dumps({name: _excerpt(tensor).tolist() for name, tensor in held[:: max(1, len(held) // 64)]})


def require_weights(description: str, network: torch.nn.Module) -> None:
    tensors, gaps = _tensors(network), []
    for recorded_name, values in json.loads(description).items():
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


def settings_of(pipeline: Any, variables: dict[str, Any]) -> dict[str, float]:
    """The numbers in a pipeline's call that make it another model: its guidance and its size."""
    found = {
        name: value
        for name, value in variables.items()
        if SETTINGS.search(name) and isinstance(value, int | float)
    }
    config = getattr(network_of(pipeline), "config", None)
    embedded = any(getattr(config, key, None) for key in ("guidance_embeds", "time_cond_proj_dim"))
    guided = getattr(pipeline, "do_classifier_free_guidance", found.get("guidance_scale", 1) > 1)
    if not guided and not embedded:
        found |= {"guidance_scale": 1, "guidance_rescale": 0}
    return found
