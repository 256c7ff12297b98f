"""What a pipeline is doing, which diffusers tells a scheduler nothing of. It is read from the stack."""

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any

import diffusers


def callers() -> Iterator[FrameType]:
    """The frames above the one that calls this, innermost first."""
    frame = inspect.currentframe()
    frame = frame and frame.f_back
    while frame := frame and frame.f_back:
        yield frame


def calling_pipeline(scheduler: object) -> tuple[Any, dict[str, Any]]:
    """The pipeline that is now calling this scheduler, if any, and the variables of its call."""
    for frame in callers():
        owner = frame.f_locals.get("self") if frame.f_code.co_name == "__call__" else None
        if isinstance(owner, diffusers.DiffusionPipeline) and getattr(owner, "scheduler", None) is scheduler:
            return owner, dict(frame.f_locals)
    return None, {}


def keep_in_constructor(scheduler: object) -> None:
    """Keeps this scheduler in a pipeline whose constructor makes another from its config, as DDIM's does."""
    frame = next(
        (frame for frame in callers() if not frame.f_globals["__name__"].startswith("chardiff.")), None
    )
    if frame is None or frame.f_code.co_name != "__init__" or "from_config" not in frame.f_code.co_names:
        return
    pipeline = frame.f_locals.get("self")
    if (
        not isinstance(pipeline, diffusers.DiffusionPipeline)
        or frame.f_locals.get("scheduler") is not scheduler
    ):
        return

    def register_modules(**modules: object) -> None:
        del pipeline.register_modules
        pipeline.register_modules(**{**modules, "scheduler": scheduler})

    pipeline.register_modules = register_modules


def keywords(pipeline: Any) -> set[str]:
    """Those that its call names, or a base class's."""
    calls = (vars(kind)["__call__"] for kind in type(pipeline).__mro__ if "__call__" in vars(kind))
    parameters = (each for call in calls for each in inspect.signature(call).parameters.values())
    return {each.name for each in parameters if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)}
