"""A pipeline's parts, and twins of them that can be changed while the user's own stay as they are."""

import gc
import inspect
import re
from collections.abc import Callable
from typing import Any

import diffusers
import torch

NETWORKS = re.compile(r".*(unet|transformer|controlnet|prior).*")


def is_pipeline(value: object) -> bool:
    return isinstance(value, diffusers.DiffusionPipeline | diffusers.ModularPipeline)


def keywords(pipeline: Any) -> set[str]:
    """Those that its call names, or a base class's."""
    if isinstance(pipeline, diffusers.ModularPipeline):
        return set(pipeline.blocks.input_names)
    calls = (vars(kind)["__call__"] for kind in type(pipeline).__mro__ if "__call__" in vars(kind))
    parameters = (each for call in calls for each in inspect.signature(call).parameters.values())
    return {each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}


def modules(pipeline: Any) -> dict[str, torch.nn.Module]:
    return {name: part for name, part in vars(pipeline).items() if isinstance(part, torch.nn.Module)}


def main_network(pipeline: Any) -> Any:
    found = modules(pipeline)
    return next(
        (found[name] for name in ("unet", "transformer", "transformer_2", "prior") if name in found), None
    )


def networks_beside(scheduler: object) -> set[torch.nn.Module]:
    """Those of the pipelines that hold a scheduler, of which diffusers tells it nothing."""
    holders = (vars(each) if is_pipeline(each) else each for each in gc.get_referrers(scheduler))
    parts = (each for each in holders if type(each) is dict and each.get("scheduler") is scheduler)
    return {part for each in parts for part in list(each.values()) if isinstance(part, torch.nn.Module)}


def twin(original: Any, kind: Any = None, /, **changes: Any) -> Any:
    """It shares all that the original holds, but for these attributes. `kind` may be a subclass."""
    made = object.__new__(kind or type(original))
    vars(made).update(vars(original), **changes)
    return made


def settled(pipeline: Any) -> Any:
    """A twin that knows its device, for which diffusers would search every layer in each call."""
    kind = type(pipeline)
    members = {"_execution_device": pipeline._execution_device, "__module__": kind.__module__}
    return twin(pipeline, type(kind.__name__, (kind,), members))


def rerouted(module: torch.nn.Module, around: Callable[[Any], Callable[..., Any]]) -> Any:
    """A twin whose calls go through `around(function)`. The original's hooks run when that calls it."""
    methods = {
        name: around(getattr(module, name)) for name in ("encode", "generate") if hasattr(module, name)
    }
    unhooked: dict[str, Any] = {"_forward_hooks": {}, "_forward_pre_hooks": {}, "_compiled_call_impl": None}
    return twin(module, forward=around(module), **methods, **unhooked)


def without_bars(pipeline: Any) -> dict[str, Any]:
    """The changes that give a twin no progress bar."""
    if not isinstance(pipeline, diffusers.ModularPipeline):
        return {"_progress_bar_config": {"disable": True}}
    blocks = [pipeline.blocks]  # A copy.
    for block in blocks:
        blocks += block.sub_blocks.values()
        block._progress_bar_config = {"disable": True}
    return {"_blocks": blocks[0]}
