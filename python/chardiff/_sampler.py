"""Reads the arguments `steps`, `solver` and `grid`, which several functions share."""

from ._arrays import whole
from ._core import Error, Grid, Sampler, Solver
from ._model import Model

DEFAULT_STEPS = 20


def as_solver(solver: Solver | str) -> Solver:
    return solver if isinstance(solver, Solver) else Solver(solver)


def step_count(steps: int | None, grid: Grid | str | None, default: int = DEFAULT_STEPS) -> int:
    if not isinstance(grid, Grid):
        return default if steps is None else whole(steps, "steps", 1, bits=31)
    if steps not in (None, grid.steps):
        raise Error(f"steps is {steps}, but the grid has {grid.steps}")
    return grid.steps


def as_grid(model: Model, steps: int, grid: Grid | str) -> Grid:
    if not isinstance(grid, Grid):
        grid = Grid(model.schedule, steps, grid)
    return grid.snapped() if model._options.integer_time else grid


def make_sampler(
    model: Model, steps: int | None, solver: Solver | str | None, grid: Grid | str | None
) -> Sampler:
    """What is left out is as in the command."""
    return Sampler(
        as_solver("unipc-2" if solver is None else solver),
        as_grid(model, step_count(steps, grid), "quadratic" if grid is None else grid),
    )
