"""The library's sampling loop."""

from collections.abc import Callable
from secrets import randbits
from typing import Any, Literal, NamedTuple

from numpy.typing import ArrayLike

from . import _arrays, _core
from ._arrays import Floats
from ._calibration import Calibration, require_calibration
from ._core import Error, Gradient, Grid, Level, Sampler, Solver
from ._model import Model, require_model
from ._sampler import as_grid, as_solver, is_brownian, make_sampler, require_guide, step_count


class Progress(NamedTuple):
    """What an observer sees after each step. The arrays are its own."""

    step: int
    level: Level
    x: Floats
    clean: Floats


class Drift(NamedTuple):
    """How far a batch had drifted when a step began. Perfect samples give about 1."""

    level: Level
    times_chance: float


def sample(
    model: Model,
    count: int | None = None,
    *,
    steps: int | None = None,
    solver: Solver | str | None = None,
    grid: Grid | str | None = None,
    calibration: Calibration | None = None,
    guide: Gradient | None = None,
    seed: int | None = None,
    first: int = 0,
    start: ArrayLike | None = None,
    data: ArrayLike | None = None,
    observer: Callable[[Progress], object] | None = None,
    conditions: Any = None,
    noise: Literal["independent", "brownian"] = "independent",
    tolerance: float | None = None,
) -> Floats:
    """Draws samples of shape (count, *model.shape), all in one batch.

    By default with 20 steps of unipc-2 on the quadratic grid, or with the calibration's solver and grid.

    Args:
        count: May be left out if `start`, `data` or `conditions` is given.
        seed: Without one, each call draws fresh noise. If `start` is given, the default is 0.
        first: The index of the first sample. Runs over consecutive ranges give the samples of one large run.
        start: Unit normal noise to start from, in place of the seed's.
        data: Clean data to start from, which is noised to the grid's first level. See `Grid.tail`.
        observer: Called after each step. If it returns False, the run stops and gives the state that it
            has reached.
        conditions: Labels, observations or prompts, with a row for each sample or one for all: an array, a
            tensor, a list, or a dict of those. The model is called as `predict(x, level, rows)`.
        noise: With "brownian", a seed gives about the same sample at any number of stochastic steps.
        tolerance: For `solver="adaptive"`, which chooses its own steps: the error that one may add to a
            sample, as a share of its size. By default 0.001.
    """
    sampler: Sampler | float
    if isinstance(solver, str) and solver == "adaptive":
        require_model(model)
        if not (steps is None and grid is None and calibration is None):
            raise Error(
                "the adaptive solver chooses its own steps, so it takes no steps, grid or calibration"
            )
        sampler = _core.DEFAULT_TOLERANCE if tolerance is None else float(tolerance)
    elif tolerance is not None:
        raise Error("tolerance needs solver='adaptive'")
    else:
        sampler = _sampler(model, steps, solver, grid, calibration, guide)
    if count is None and start is None and data is None and conditions is None:
        raise Error("count is required, unless start or data is given")

    def given(rows: ArrayLike | None, what: str) -> Floats | None:
        batch = None if rows is None else model._rows(rows, what)
        if batch is not None and len(batch) == 0:
            raise Error(f"{what} holds no samples")
        return batch

    def observe(step: int, level: Level, x: Floats, clean: Floats) -> bool:
        assert observer is not None
        return observer(Progress(step, level, model._shaped(x), model._shaped(clean))) is not False

    first, start, data = _arrays.whole(first, "first"), given(start, "start"), given(data, "data")
    count = None if count is None else _arrays.whole(count, "count", 1)
    held = next((len(rows) for rows in (start, data) if rows is not None), None)
    if seed is None:
        seed = randbits(64) if start is None else 0
    model, count = model._given(conditions, count or held, first)
    samples, _ = _arrays.engine(model.dtype).run(
        model._build(),
        sampler,
        None if calibration is None else calibration._as(model.dtype),
        guide,
        count or 0,
        _arrays.whole_seed(seed),
        first,
        start,
        data,
        None if observer is None else observe,
        False,
        is_brownian(noise),
    )
    return model._shaped(samples)


def drift(
    model: Model,
    count: int,
    *,
    steps: int | None = None,
    solver: Solver | str | None = None,
    grid: Grid | str | None = None,
    calibration: Calibration | None = None,
    guide: Gradient | None = None,
    seed: int = 0,
) -> list[Drift]:
    """Runs as `sample` does, and measures the drift at each step against the model's own score."""
    sampler = _sampler(model, steps, solver, grid, calibration, guide)
    maps = None if calibration is None else calibration._as(model.dtype)
    count, seed = _arrays.whole(count, "count", 2), _arrays.whole_seed(seed)
    run = _arrays.engine(model.dtype).run
    _, drifts = run(model._build(), sampler, maps, guide, count, seed, 0, None, None, None, True, False)
    return [Drift(*entry) for entry in drifts]


def invert(
    model: Model,
    data: ArrayLike,
    *,
    steps: int | None = None,
    solver: Solver | str | None = None,
    grid: Grid | str | None = None,
    conditions: Any = None,
) -> Floats:
    """The noise that, as `start` of the same deterministic run, gives `data` to within the solver's error."""
    require_model(model)
    sampler = make_sampler(model, steps, solver, grid)
    rows = model._rows(data, "data")
    model, _ = model._given(conditions, len(rows))
    return model._shaped(_arrays.engine(model.dtype).invert(model._build(), sampler, rows))


def _sampler(
    model: Model,
    steps: int | None,
    solver: Solver | str | None,
    grid: Grid | str | None,
    calibration: Calibration | None,
    guide: Gradient | None,
) -> Sampler:
    require_model(model)
    require_guide(guide)
    if calibration is None:
        return make_sampler(model, steps, solver, grid)
    require_calibration(calibration)
    if guide is not None:
        raise Error("a calibration was fitted without another guide, and cannot be combined with one")
    native = calibration._native
    native.require_options(model._options)
    steps = step_count(steps, grid, calibration.grid.steps)
    if steps != calibration.grid.steps:
        raise Error(f"the calibration is for {calibration.grid.steps} steps, not {steps}")
    native.require_sampler(
        Sampler(
            calibration.solver if solver is None else as_solver(solver),
            calibration.grid if grid is None or grid == calibration.grid else as_grid(model, steps, grid),
        )
    )
    return native.sampler
