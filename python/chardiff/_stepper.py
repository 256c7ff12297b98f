"""A solver in the caller's own loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, NoReturn, TypeAlias

from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import FLOAT32, Floats, Precision
from ._core import Error, Gradient, Grid, Level, Sampler, Solver
from ._model import Model, Prediction, require_model
from ._sampler import as_solver, is_brownian, require_guide
from ._state import StateView

if TYPE_CHECKING:
    from ._core import float32

    _Stepper: TypeAlias = float32.Stepper | float32.GuidedStepper


class Stepper:
    """One run of a solver, in place on the caller's own array or tensor, for one thread at a time.

    The first state is unit normal noise times `grid.start_scale`, and the sample is the last state times
    `grid.end_scale`. The caller may move x between steps, and every solver carries that move. x may have any
    float type, layout and device, but only contiguous float32 or float64 on the CPU is not copied.

    Args:
        predicts: What the outputs passed to `advance` stand for.
        seed: Of the noise that a stochastic solver adds, with `first` the index of the first sample.
            Without one, each run draws noise of its own.
        noise: "brownian", as in `sample`. Or given a step, it returns unit normal noise in the shape of x.
        guide: Moves x after each step.
        model: For a form of the guide that calls the model itself, which is any but `moments`.
    """

    def __init__(
        self,
        solver: Solver | str,
        grid: Grid,
        *,
        predicts: Prediction = "noise",
        seed: int | None = None,
        first: int = 0,
        noise: Callable[[int], ArrayLike] | Literal["independent", "brownian"] | None = None,
        guide: Gradient | None = None,
        model: Model | None = None,
    ) -> None:
        sampler = Sampler(as_solver(solver), grid)
        seed, first = None if seed is None else _arrays.whole_seed(seed), _arrays.whole(first, "first")
        brownian = not callable(noise) and is_brownian(noise or "independent")
        require_guide(guide)
        if model is not None:
            require_model(model)
        elif guide is not None and guide.form != "moments":
            raise Error(f"the {guide.form} form of the guide calls the model, so pass it as model=")

        def make(dtype: Precision, x: Floats | None) -> _Stepper:
            def draw(step: int) -> Floats:
                assert callable(noise)
                return _arrays.rows(_arrays.as_floats(noise(step), "the noise", dtype), "the noise")

            engine, options = (
                _arrays.engine(dtype),
                (seed, first, brownian, draw if callable(noise) else None),
            )
            if guide is None or x is None:
                return engine.stepper(sampler, predicts, options)
            given = Model(_never, x.shape[1:], predicts=predicts, schedule=grid.schedule, dtype=dtype)
            if model is not None and model.dtype != dtype:
                raise Error(f"the model is {model.dtype}, but the run is in {dtype}")
            called = model or given
            _arrays.rows_of_shape(x, called.shape, "x")
            return engine.GuidedStepper(sampler, given._options, options, guide, called._build(), len(x))

        self._make = make
        self._native = make(FLOAT32, None)  # It refuses a bad run now. The first x decides the real one.
        self._dtype: Precision | None = None
        self._view = StateView("x")

    @property
    def done(self) -> bool:
        return self._native.done

    @property
    def step(self) -> int:
        """The step under way, which is also the number of steps finished."""
        return self._native.step

    def prepare(self, x: ArrayLike) -> Level:
        """Makes x ready for the next model call (only churn changes it), and returns that call's level."""
        return self._view.edit(x, lambda state: self._begun(state).prepare(_arrays.rows(state, "x")))

    def advance(self, x: ArrayLike, output: ArrayLike) -> bool:
        """Takes the model's output at the prepared x, and moves x to where the model is needed next.

        Returns whether that finished a step: some solvers call the model more than once in a step.
        """

        def move(state: Floats) -> bool:
            what = "the model's output"
            rows = _arrays.rows_of_shape(_arrays.as_floats(output, what, state.dtype), state.shape[1:], what)
            return self._begun(state).advance(_arrays.rows(state, "x"), rows)

        return self._view.edit(x, move)

    def _begun(self, state: Floats) -> _Stepper:
        if self._dtype is None:
            self._native, self._dtype = self._make(state.dtype, state), state.dtype
        if state.dtype != self._dtype:
            raise Error(f"x is {state.dtype}, but the run began in {self._dtype}")
        return self._native


def _never(x: object, level: Level) -> NoReturn:
    raise AssertionError("the moments form makes no model call")
