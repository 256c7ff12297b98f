"""Whether a pipeline runs the network and the settings that a calibration was made for."""

import copy
import re
from typing import Any

import torch

from .._core import Error

# Rounding to bfloat16 moves weights by under half of this, and fine-tuning by more.
TOLERANCE = 0.005
SETTINGS = re.compile(r"guidance|cfg|_scale$|^(guess_mode|height|width|num_frames)$")

Description = dict[str, list[float]]


def networks_of(pipeline: Any) -> dict[str, torch.nn.Module]:
    """Those that its loop calls, the main one first."""
    found = {
        name: getattr(pipeline, name, None) for name in ("unet", "transformer", "transformer_2", "controlnet")
    }
    return {name: network for name, network in found.items() if isinstance(network, torch.nn.Module)}


def network_of(pipeline: Any) -> torch.nn.Module | None:
    return next(iter(networks_of(pipeline).values()), None)


def _tensors(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    return {
        name.replace("_orig_mod.", ""): tensor  # torch.compile's wrapper.
        for name, tensor in network.state_dict().items()
        if tensor.is_floating_point() and tensor.numel() > 0
    }


def _excerpt(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.flatten()[:: max(1, tensor.numel() // 8)][:8].float()


def describe(network: torch.nn.Module) -> Description:
    """A few values of some of the weights, which stand for them all."""
    held = [(name, tensor) for name, tensor in _tensors(network).items() if not tensor.is_meta]
    return {name: _excerpt(tensor).tolist() for name, tensor in held[:: max(1, len(held) // 64)]}


def require_networks(descriptions: dict[str, Description], pipeline: Any) -> None:
    """A network that was calibrated alone has the empty name, and must be the pipeline's main one."""
    networks = networks_of(pipeline)
    if "" not in descriptions and descriptions and descriptions.keys() != networks.keys():
        raise Error(
            f"the calibration is for a pipeline with {' and '.join(descriptions)}, "
            f"not {' and '.join(networks)}; calibrate this one"
        )
    for name, description in descriptions.items():
        _require_weights(description, networks[name or next(iter(networks))])


def _require_weights(description: Description, network: torch.nn.Module) -> None:
    tensors, gaps = _tensors(network), []
    for recorded_name, values in description.items():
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


def _plain(value: Any) -> bool:
    return all(map(_plain, value)) if isinstance(value, list) else isinstance(value, int | float | None)


def settings_of(pipeline: Any, variables: dict[str, Any]) -> dict[str, Any]:
    """The numbers in a pipeline's call that make it another model: its guidance and its size."""
    found = {
        name: copy.deepcopy(value)
        for name, value in variables.items()
        if SETTINGS.search(name) and _plain(value)
    }
    found = {
        name: value for name, value in found.items() if value is not None or name not in ("height", "width")
    }
    config = getattr(network_of(pipeline), "config", None)
    embedded = any(getattr(config, key, None) for key in ("guidance_embeds", "time_cond_proj_dim"))
    guided = getattr(pipeline, "do_classifier_free_guidance", (found.get("guidance_scale") or 1) > 1)
    if not guided and not embedded:
        found |= {"guidance_scale": 1, "guidance_rescale": 0}
    return found
