"""Reads the arguments `steps`, `solver`, `grid`, `guide` and `noise`, which several functions share."""

from . import _core
from ._arrays import whole
from ._core import DEFAULT_STEPS, Error, Gradient, Grid, Sampler, Solver, default_grid, default_solver
from ._model import Model


def as_solver(solver: Solver | str) -> Solver:
    return solver if isinstance(solver, Solver) else Solver(solver)


def is_brownian(noise: str) -> bool:
    if not isinstance(noise, str) or noise not in ("independent", "brownian"):
        raise Error(f"noise must be 'independent' or 'brownian', got {noise!r}")
    return noise == "brownian"


def require_guide(guide: object) -> None:
    if guide is not None and not isinstance(guide, Gradient):
        raise TypeError(f"guide must be a chardiff.Gradient, got {type(guide).__name__}")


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
    usual = _core.posterior_solver() if model._observed else default_solver()
    solver = usual if solver is None else as_solver(solver)
    steps = step_count(steps, grid, _core.POSTERIOR_STEPS if model._observed else DEFAULT_STEPS)
    return Sampler(
        solver, default_grid(model._options, solver, steps) if grid is None else as_grid(model, steps, grid)
    )
