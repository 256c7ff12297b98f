"""Calibration of a pipeline, or of a network with its scheduler."""

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import diffusers

from .. import _calibration, _core
from .._arrays import FilePath, whole
from .._calibration import RunOutline
from .._core import Error
from .._model import Model
from .._progress import Reporter
from .._sketch import Sketch
from . import _report
from ._config import read_config, stock_copy
from ._network import network_job
from ._pipeline import PipelineModel
from ._plan import Plan
from ._scheduler import CalibratedScheduler

DISTILLED = {"LCMScheduler", "TCDScheduler", "FlowMatchLCMScheduler"}

# The long runs of calibrations that did not finish, for the next try.
_MEMORIES: "WeakKeyDictionary[object, _core._Memory]" = WeakKeyDictionary()


def calibrate(
    unet: Any,
    scheduler: Any = None,
    steps: int | Sequence[int] | None = None,
    sketch: Sketch | None = None,
    *,
    count: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    validate: bool = True,
    start: bool = True,
    cache: FilePath | None = None,
    progress: Reporter | bool | None = None,
    **arguments: Any,
) -> CalibratedScheduler:
    """Fits a short run to a pipeline's own long runs, and returns a scheduler that makes it.

        pipeline.scheduler = calibrate(pipeline, steps=5, prompt=prompts, guidance_scale=4.5)

    Those runs draw no fresh noise, even where the stock scheduler does.

    Args:
        unet: A pipeline. Or a network, which then needs its `scheduler`.
        steps: The `num_inference_steps` to serve: one, or a list that shares the long runs.
        sketch: Of the training data, or of its latents, to aim at in place of the long runs.
        count: The number of long runs, as in `chardiff.calibrate`.
        batch: The most samples in one call. By default 64, and for a pipeline fewer the larger they are.
        start: Whether the run may change the noise before the first call. Turn it off for a loop of your own
            that never calls `scale_model_input`.
        cache: A folder that keeps the long runs, for a later process or another number of steps.
        progress: By default a bar is shown, and the gain printed. False shows nothing, and a callable is told
            each stage and the share of it that is done.
        arguments: Those of the pipeline's call. Lists of prompts, labels or images, and tensors with a row
            for each, are the conditions. `strength` may be a list.

            For a network, which is called as `unet(x, timestep, **inputs)`, these instead:
            `inputs`, whose tensors have a row for each condition; `unconditional`, the inputs that differ
            without it, with `guidance_scale` and `guidance_rescale`; `condition`, a name for those, which
            must be the sketch's; `shape`, by default from the network's config; DDIM's `eta`; and `choose`,
            which takes only the schedule from `scheduler`, and leaves the solver and the grid open.
    """
    is_pipeline = isinstance(unet, diffusers.DiffusionPipeline)
    if is_pipeline and steps is None and isinstance(scheduler, int | Sequence):
        scheduler, steps = None, scheduler
    scheduler = unet.scheduler if is_pipeline and scheduler is None else scheduler
    scheduler = scheduler.scheduler if isinstance(scheduler, CalibratedScheduler) else scheduler
    if steps is None or "num_inference_steps" in arguments:
        raise Error("give the number of steps as steps=N")
    counts = sorted({whole(each, "steps", 1, bits=31) for each in _listed(steps, "steps")})
    batch = None if batch is None else whole(batch, "batch", 1)
    count = None if count is None else whole(count, "count", 1)
    if type(stock_copy(scheduler)).__name__ in DISTILLED:
        raise Error(f"{type(scheduler).__name__} is for a distilled model, which has no long run to fit")

    tally = _report.Tally()
    if is_pipeline:
        model, jobs, batch = _pipeline_job(unet, scheduler, counts, sketch, count, batch, tally, arguments)
    else:
        batch = batch or 64
        model, jobs = network_job(unet, scheduler, counts, batch, tally, **arguments)
    start = start and all(plan.can_start for plan, _ in jobs)
    memory = _MEMORIES.setdefault(unet, _core.float32.Memory())
    shown = progress is None or progress is True
    with contextlib.ExitStack() as stack:
        reporter = progress if callable(progress) else None
        if shown:
            reporter = stack.enter_context(
                _report.progress_bar(tally, _rough_cost(model, jobs, sketch, count))
            )
        calibrations = _calibration.calibrate_each(
            model._derive(lambda native: native, memory),
            [outline for _, outline in jobs],
            sketch,
            count=count,
            batch=batch,
            seed=seed,
            validate=validate,
            start=start,
            cache=cache,
            progress=reporter,
        )
    for (plan, _), calibration in zip(jobs, calibrations, strict=True):
        plan.note_in(calibration)
        if shown:
            print(_report.gain(calibration))
    return CalibratedScheduler(calibrations, scheduler)


def _listed(value: Any, name: str) -> list[Any]:
    values = list(value) if isinstance(value, Sequence) else [value]
    if not values:
        raise Error(f"{name} is empty")
    return values


def _pipeline_job(
    pipeline: Any,
    scheduler: Any,
    counts: list[int],
    sketch: Sketch | None,
    count: int | None,
    batch: int | None,
    tally: _report.Tally,
    arguments: dict[str, Any],
) -> tuple[Model, list[tuple[Plan, RunOutline]], int]:
    """The model, what to fit for each call of the pipeline, and the samples in each report of progress."""
    if arguments.get("eta"):
        raise Error("a fitted run draws no fresh noise, so eta must be 0")
    strengths = (
        [{"strength": float(each)} for each in _listed(arguments["strength"], "strength")]
        if "strength" in arguments
        else [{}]
    )
    source = PipelineModel(pipeline, scheduler, read_config(scheduler), arguments)
    jobs = []
    for steps, strength in itertools.product(counts, strengths):
        plan, grid = source.plan({"num_inference_steps": steps, **strength})
        jobs.append((plan, RunOutline(grid.steps if grid else steps, None, grid, bool(plan.before))))
    layout = jobs[0][0].layout
    if isinstance(sketch, Sketch) and sketch.shape != layout.seen:
        raise Error(
            f"the sketch has shape {sketch.shape}. Take the pipeline's latents, of shape {layout.shape}, "
            f"and sketch latents.movedim({1 + layout.axis}, 1).reshape{(-1, *layout.seen)}"
        )
    dimension = math.prod(layout.shape)
    # Two images of 1024 x 1024 for SDXL, and one for Flux.
    batch = batch or min(64, max(1, 2**17 // dimension))
    runs = _core.long_run_count(dimension, count or 0)
    return source.model(jobs[0][0], runs, batch, sketch.condition if sketch else "", tally), jobs, 8 * batch


def _rough_cost(
    model: Model, jobs: list[tuple[Plan, RunOutline]], sketch: Sketch | None, count: int | None
) -> int:
    """In model evaluations, from the figures in the benchmarks."""
    steps = sum(outline.steps for _, outline in jobs)
    if sketch is not None or (jobs[0][1].solver is not None and not model.condition):
        return (count or 4096) * (9 * steps + (0 if sketch else 64))
    runs = _core.long_run_count(math.prod(model.shape), count or 0)
    return 500 + 24 * runs + steps * (250 + 9 * runs)
