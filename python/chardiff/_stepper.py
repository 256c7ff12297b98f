"""A solver in the caller's own loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import FLOAT32, FLOAT64, Floats, Precision
from ._core import Error, Grid, Level, Sampler, Solver
from ._model import Prediction
from ._sampler import as_solver

if TYPE_CHECKING:
    from ._core import _Stepper


class Stepper:
    """One run of a solver, in place on the caller's own array or CPU tensor, for one thread at a time.

    The first state is unit normal noise times `grid.start_scale`, and the sample is the last state times
    `grid.end_scale`. The caller may move x between steps, and every solver carries that move.

    Args:
        predicts: What the outputs passed to `advance` stand for.
        seed: Of the noise that a stochastic solver adds, with `first` the index of the first sample.
            Without one, each run draws noise of its own.
        noise: Given a step, returns unit normal noise in the shape of x, in place of the seed's.
    """

    def __init__(
        self,
        solver: Solver | str,
        grid: Grid,
        *,
        predicts: Prediction = "noise",
        seed: int | None = None,
        first: int = 0,
        noise: Callable[[int], ArrayLike] | None = None,
    ) -> None:
        sampler = Sampler(as_solver(solver), grid)
        seed, first = None if seed is None else _arrays.whole_seed(seed), _arrays.whole(first, "first")

        def make(dtype: Precision) -> _Stepper:
            def draw(step: int) -> Floats:
                assert noise is not None
                return _arrays.rows(_arrays.as_floats(noise(step), "the noise", dtype), "the noise")

            return _arrays.engine(dtype).stepper(sampler, predicts, seed, first, draw if noise else None)

        # The first x picks one. Neither allocates before then.
        self._candidates = {dtype: make(dtype) for dtype in (FLOAT32, FLOAT64)}
        self._native = self._candidates[FLOAT32]

    @property
    def done(self) -> bool:
        return self._native.done

    @property
    def step(self) -> int:
        """The step under way, which is also the number of steps finished."""
        return self._native.step

    def prepare(self, x: ArrayLike) -> Level:
        """Makes x ready for the next model call (only churn changes it), and returns that call's level."""
        state = self._state(x)
        return self._native.prepare(_arrays.rows(state, "x"))

    def advance(self, x: ArrayLike, output: ArrayLike) -> bool:
        """Takes the model's output at the prepared x, and moves x to where the model is needed next.

        Returns whether that finished a step: some solvers call the model more than once in a step.
        """
        state = self._state(x)
        output = _arrays.as_floats(output, "the model's output", state.dtype)
        return self._native.advance(
            _arrays.rows(state, "x"), _arrays.rows_of_shape(output, state.shape[1:], "the model's output")
        )

    def _state(self, x: ArrayLike) -> Floats:
        state = _arrays.in_place(x, "x")
        if state.dtype not in self._candidates:
            raise Error(f"x is {state.dtype}, but the run began in {next(iter(self._candidates))}")
        self._native = self._candidates[state.dtype]
        self._candidates = {state.dtype: self._native}
        return state
