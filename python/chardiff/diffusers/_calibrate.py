"""Calibration of a pipeline, or of a network with its scheduler."""

import itertools
import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from .. import _calibration, _core
from .._arrays import FilePath, whole
from .._calibration import Calibration
from .._core import CalibrateOptions, Error, RunOutline
from .._model import Model
from .._progress import Reporter
from .._sketch import Sketch
from ._config import DISTILLED, read_config, stock_copy
from ._network import network_job
from ._parts import is_pipeline, main_network
from ._pipeline import PipelineModel
from ._plan import Plan
from ._scheduler import CalibratedScheduler

# The long runs of calibrations that did not finish, for the next try.
_MEMORIES: WeakKeyDictionary[object, Any] = WeakKeyDictionary()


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

    It then serves other prompts, sizes, guidance and LoRAs. Those runs draw no fresh noise, even where the
    stock scheduler does.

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
            each stage and the share of the whole that is done.
        arguments: Those of the pipeline's call. Lists of prompts, labels or images, and tensors with a row
            for each, are the conditions. `strength` may be a list.

            For a network, which is called as `unet(x, timestep, **inputs)`, these instead:
            `inputs`, whose tensors have a row for each condition; `unconditional`, the inputs that differ
            without it, with `guidance_scale` and `guidance_rescale`; `condition`, a name for those, which
            must be the sketch's; `shape`, by default from the network's config; DDIM's `eta`; and `choose`,
            which takes only the schedule from `scheduler`, and leaves the solver and the grid open.
    """
    if steps is None or "num_inference_steps" in arguments:
        raise Error("give the number of steps as steps=N")
    scheduler = unet.scheduler if is_pipeline(unet) and scheduler is None else scheduler
    scheduler = scheduler.scheduler if isinstance(scheduler, CalibratedScheduler) else scheduler
    counts = sorted({whole(each, "steps", 1, bits=31) for each in _listed(steps, "steps")})
    options = _calibration.make_options(count, batch, seed, validate, start)
    if type(stock_copy(scheduler)).__name__ in DISTILLED:
        raise Error(f"{type(scheduler).__name__} is for a distilled model, which has no long run to fit")

    if is_pipeline(unet):
        model, jobs = _pipeline_job(unet, scheduler, counts, sketch, options, arguments)
    else:
        options.batch, options.any_size = options.batch or 64, "inputs" in arguments
        model, jobs = network_job(unet, scheduler, counts, options.batch, sketch is not None, **arguments)
    options.start = start and all(plan.can_start for plan, _ in jobs)
    model = model._derive(lambda native: native, _MEMORIES.setdefault(unet, _core.float32.Memory()))
    shown = progress is None or progress is True
    outlines = [outline for _, outline in jobs]
    calibrations = _calibration.calibrate_each(model, outlines, sketch, options, cache, shown or progress)
    for (plan, _), calibration in zip(jobs, calibrations, strict=True):
        plan.note_in(calibration)
        if shown:
            begin = f", from step {len(plan.before)}" if plan.before else ""
            print(f"{plan.steps} steps{begin}: {_gain(calibration)}.")
    made = CalibratedScheduler(calibrations, scheduler)
    made._networks.add(main_network(unet) or unet if is_pipeline(unet) else unet)
    return made


def _gain(calibration: Calibration) -> str:
    report = calibration.validation
    if not report.candidates:
        return f"{calibration.solver.name}, not checked"
    if report.candidates[0].outcome.startswith("kept"):
        return f"calibration did no better than the plain sampler ({report.plain}), which was kept"
    paired = report.after.error > 0
    after, before = (each.error if paired else each.sliced_w2 for each in (report.after, report.before))
    measure = "distance from the long run" if paired else "sliced W2"
    worth = (
        f", which needs {'at least' if report.at_least else 'about'} {report.worth:.0f} calls to do as well"
    )
    return f"{measure} {after:.2g}, against {before:.2g} for the plain sampler{worth if report.worth else ''}"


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
    options: CalibrateOptions,
    arguments: dict[str, Any],
) -> tuple[Model, list[tuple[Plan, RunOutline]]]:
    """The model, and what to fit for each call of the pipeline. The options are completed."""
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
        # Each of several states is stepped before the next one's answer is given, so no table can join them.
        solver = _core.default_solver() if source.states > 1 else None
        jobs.append((plan, RunOutline(grid.steps if grid else steps, solver, grid, bool(plan.before))))
    layout = jobs[0][0].layout
    if isinstance(sketch, Sketch) and sketch.shape != layout.seen:
        raise Error(
            f"the sketch has shape {sketch.shape}. Take the pipeline's latents, of shape {layout.shape}, "
            f"and sketch latents.movedim({1 + layout.axis}, 1).reshape{(-1, *layout.seen)}"
        )
    # Two images of 1024 x 1024 for SDXL, and one for Flux. What an encoder gives for one sample is kept.
    batch = options.batch or (1 if source.encodes_more else min(64, max(1, 2**17 // math.prod(layout.shape))))
    options.batch, options.any_size = 8 * batch, source.any_size
    return source.model(jobs[0][0], batch, sketch.condition if sketch else ""), jobs
