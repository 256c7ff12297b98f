"""Fitting a solver, or the maps that correct one, and replaying that in the caller's own loop."""

from __future__ import annotations

import copyreg
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from . import _arrays, _core, _ranks
from ._arrays import FilePath, Precision, Shape
from ._core import CalibrateOptions, Grid, RunOutline, Solver, Validation
from ._model import Model, require_model
from ._progress import Reporter, reporting
from ._sampler import as_grid, as_solver, make_sampler, step_count
from ._sketch import Sketch
from ._state import StateView
from ._stored import Stored

if TYPE_CHECKING:
    from ._core import float32

    _Calibration: TypeAlias = float32.Calibration


class Calibration(Stored["_Calibration"]):
    """A sampler for one model, with any start and maps that were fitted for it. Samples are independent.

    Make one with `calibrate` or `Calibration.load`, and pass it to `sample`.
    """

    @staticmethod
    def _read(path: FilePath, dtype: Precision) -> _Calibration:
        return _arrays.engine(dtype).load_calibration(path)

    def __repr__(self) -> str:
        return f"<Calibration of shape {self.shape}: {self.solver}, {self.grid}, {self.validation!r}>"

    @property
    def shape(self) -> Shape:
        return tuple(self._native.model.shape)

    @property
    def solver(self) -> Solver:
        return self._native.sampler.solver

    @property
    def grid(self) -> Grid:
        return self._native.sampler.grid

    @property
    def validation(self) -> Validation:
        return self._native.validation

    @property
    def model_evaluations(self) -> int:
        """The one-time cost: samples times model calls, over all stages."""
        return self._native.model_evaluations

    @property
    def has_clusters(self) -> bool:
        """Whether runs start part-way, from the sketch's clusters. Only if `calibrate` chose the grid."""
        return self._native.has_clusters

    def resized(self, shape: Sequence[int]) -> Calibration:
        """For your own loop on samples with other sides, if it was fitted with `any_size`."""
        return Calibration(self._native.resized(_arrays.as_shape(shape)), next(iter(self._versions)))

    def start(self, noise: ArrayLike) -> None:
        """In your own loop: turns unit normal noise into the first state, in place."""
        StateView("the noise").edit(
            noise, lambda x: self._as(x.dtype).start(_arrays.rows_of_shape(x, self.shape, "the noise"))
        )

    def apply(self, x: ArrayLike, step: int) -> None:
        """In your own loop: moves x, in place, after the solver's update in this step, counted from 0."""
        step = _arrays.whole(step, "step", bits=31)
        StateView("x").edit(
            x, lambda state: self._as(state.dtype).apply(_arrays.rows_of_shape(state, self.shape, "x"), step)
        )

    def report(self) -> bytes:
        """A PNG that shows whether calibration helped. A notebook displays it.

        It has labelled rows of samples from the same noise, and error against model calls beside the plain
        samplers'. A calibration that was saved and loaded keeps only the errors at its own number of calls.
        """
        return self._native.report_png()

    def _repr_png_(self) -> bytes | None:
        return self.report() if self.validation.candidates else None


def require_calibration(calibration: object) -> None:
    if not isinstance(calibration, Calibration):
        raise TypeError(f"expected a Calibration, got {type(calibration).__name__}: see Calibration.load")


def _named_solver(name: str, settings: dict[str, float]) -> Solver:
    return Solver(name, **settings)


def _reduce_solver(solver: Solver) -> tuple[Callable[..., Solver], tuple[Any, ...]]:
    if solver.name != "fitted":
        return _named_solver, (solver.name, solver.settings)
    return getattr, (Calibration(_core.float32.holding(solver), _arrays.FLOAT32), "solver")


copyreg.pickle(Solver, _reduce_solver)


def calibrate(
    model: Model,
    sketch: Sketch | None = None,
    *,
    steps: int | None = None,
    solver: Solver | str | None = None,
    grid: Grid | str | None = None,
    count: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    validate: bool = True,
    start: bool = True,
    refine: bool = True,
    any_size: bool = False,
    cache: FilePath | None = None,
    conditions: Any = None,
    chart: bool = False,
    progress: Reporter | bool | None = None,
) -> Calibration:
    """Fits a solver to the model's own long runs or, with a sketch, maps that move samples to the data.

    A solver or a grid that is named is kept. If the result is no better than the plain sampler on fresh
    noise, that is returned. `print(calibration.validation)` shows both. If this fails part-way, the model
    keeps its long runs for the next try.

    Args:
        sketch: Of the data, or from `sketch_model`.
        count: The number of long runs: by default 256, and down to 32 for large samples. With a sketch, the
            batch that maps are fitted to instead: by default 4,096, and from 256 to 65,536 by size.
        batch: The most samples that the model is given at once.
        validate: Whether the result is checked against the plain sampler, and the data against the model.
        start: Whether the run may change the noise before its first model call. Turn it off for a loop that
            cannot call `Calibration.start`.
        refine: Whether the ChF gradient refines the fitted solver after its regression.
        any_size: Whether the fitted solver must serve other heights and widths.
        cache: A folder that keeps the long runs, for a later process or another number of steps.
        conditions: As in `sample`, and as varied as those that you will use. Some are held out to check the
            result, which then serves any others.
        chart: With a sketch, whether the plain sampler is also run at two and four times the steps, for the
            report. Without one, that is done anyway.
        progress: By default a bar is shown on a terminal and in a notebook. False shows none, and a callable
            is told each stage and the share of the whole that is done.
    """
    require_model(model)
    model, _ = model._given(conditions)
    if model._observed:  # Only fresh noise keeps a run on a posterior.
        sampler = make_sampler(model, steps, solver, grid)
        solver, grid = sampler.solver, sampler.grid
    steps = step_count(steps, grid)
    outline = RunOutline(
        steps,
        None if solver is None else as_solver(solver),
        None if grid is None else as_grid(model, steps, grid),
    )
    options = make_options(count, batch, seed, validate, start, refine, chart, any_size)
    return calibrate_each(model, [outline], sketch, options, cache, progress)[0]


def sketch_model(
    model: Model,
    *,
    count: int | None = None,
    batch: int | None = None,
    seed: int = 0,
    conditions: Any = None,
    progress: Reporter | bool | None = None,
) -> Sketch:
    """A sketch of the model's own long runs, for maps where there is no data.

    The arguments are `calibrate`'s. It draws twice `count` samples, of 32 model calls each.
    """
    require_model(model)
    model, _ = model._given(conditions)
    with reporting(progress) as reporter:
        native = _arrays.engine(model.dtype).sketch_model(
            model._build(), make_options(count, batch, seed), reporter
        )
    return Sketch(native, model.dtype)


def make_options(
    count: int | None,
    batch: int | None,
    seed: int,
    validate: bool = True,
    start: bool = True,
    refine: bool = True,
    chart: bool = False,
    any_size: bool = False,
) -> CalibrateOptions:
    return CalibrateOptions(
        0 if count is None else _arrays.whole(count, "count", 1),
        0 if batch is None else _arrays.whole(batch, "batch", 1),
        _arrays.whole_seed(seed),
        bool(validate),
        bool(start),
        bool(refine),
        bool(chart),
        bool(any_size),
    )


def calibrate_each(
    model: Model,
    outlines: list[RunOutline],
    sketch: Sketch | None,
    options: CalibrateOptions,
    cache: FilePath | None,
    progress: Reporter | bool | None,
) -> list[Calibration]:
    """As `calibrate`, for several outlines. Without a sketch they share their long runs."""
    if sketch is not None and not isinstance(sketch, Sketch):
        raise TypeError(
            f"expected a Sketch, got {type(sketch).__name__}: make one with chardiff.sketch(data), "
            "and give the steps as steps=N"
        )
    cost = _core.calibration_cost(model._options, outlines, sketch is not None, options)
    _ranks.share(model, options, f"{model.shape} {len(outlines)} {cost} {options.seed}")
    with reporting(progress, cost) as reporter:
        natives = _arrays.engine(model.dtype).calibrate(
            model._build() if cache is None else model._build().with_cache(cache),
            None if sketch is None else sketch._as(model.dtype),
            outlines,
            options,
            reporter,
        )
    for reason in {native.validation.unfitted for native in natives} - {""}:
        warnings.warn(f"nothing was calibrated: {reason}", stacklevel=3)
    return [Calibration(native, model.dtype) for native in natives]
