"""The arguments of a pipeline's call, with a row for each of its conditions."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

import torch

from .._core import Error
from .._prompts import PROMPTS
from . import _parts

TEXTS = re.compile(r"(negative_)?prompt(_\d)?")
LISTS = re.compile(r".*(prompt|label).*")
TENSORS = re.compile(r".*(prompt|label|embeds).*")
# Calibration chooses these for itself.
OWN = re.compile(r"latents|generator|output_type|return_dict|batch_size|num_\w+_per_prompt")


def _has_rows(name: str, value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.ndim >= (1 if TENSORS.fullmatch(name) else 4)
    return isinstance(value, list | tuple) and LISTS.fullmatch(name) is not None


def _image_lists(pipeline: Any, given: dict[str, Any]) -> list[str]:
    """Those with an image for each prompt, unlike a list with one for each of several ControlNets."""
    several = hasattr(getattr(pipeline, "controlnet", None), "nets")
    shared = ("control_image" if "control_image" in given else "image") if several else ""
    names = ("image", "mask_image", "control_image", "last_image")
    return [name for name in names if name != shared and isinstance(given.get(name), list | tuple)]


class Conditions:
    """Condition k takes row k of each list or tensor. One with fewer rows starts again."""

    def __init__(self, pipeline: Any, arguments: dict[str, Any]) -> None:
        accepted = _parts.keywords(pipeline)
        network_config = getattr(_parts.main_network(pipeline), "config", None)
        if unknown := sorted(set(arguments) - accepted):
            raise Error(f"the pipeline takes no argument named {unknown[0]}")
        given: dict[str, Any] = {
            name: [value] if isinstance(value, str) and TEXTS.fullmatch(name) else value
            for name, value in arguments.items()
            if not OWN.fullmatch(name)
        }
        # One calibration serves the scales around its own.
        for name in {"guidance_scale", "true_cfg_scale"} & given.keys():
            if isinstance(given[name], list | tuple):
                given[name] = statistics.geometric_mean(max(1, scale) for scale in given[name])
        if "prompt" in accepted and all(given[name] is None for name in given if name.startswith("prompt")):
            given["prompt"] = PROMPTS
        if "class_labels" in accepted and given.get("class_labels") is None:
            given["class_labels"] = list(range(getattr(network_config, "num_embeds_ada_norm", None) or 1000))
        self._rows = {name: value for name, value in given.items() if _has_rows(name, value)}
        self._rows |= {name: given[name] for name in _image_lists(pipeline, given)}
        self._fixed = {name: value for name, value in given.items() if name not in self._rows}
        if empty := [name for name, value in self._rows.items() if len(value) == 0]:
            raise Error(f"{empty[0]} is empty")
        self._batched = "batch_size" in accepted
        self.count = max(map(len, self._rows.values()), default=0)
        self.has_text = "prompt" in self._rows

    def arguments(self, indices: Sequence[int]) -> dict[str, Any]:
        found = dict(self._fixed)
        for name, value in self._rows.items():
            picked = [index % len(value) for index in indices]
            found[name] = value[picked] if isinstance(value, torch.Tensor) else [value[k] for k in picked]
            # One prompt's image stands alone, or is its own list of references.
            if name == "image" and len(picked) == 1 and isinstance(found[name], list):
                found[name] = found[name][0]
        return {**found, "batch_size": len(indices)} if self._batched else found
