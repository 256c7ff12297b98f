"""The steps of a fitted or a plain solver. They hold no state of a run, and never wait for the device."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._arrays import Floats
from .._calibration import Calibration
from .._core import Grid, Sampler, Solver
from .._stepper import Stepper
from .table import Arrays, Constants, History, Table, host_arrays


class Steps(Constants):
    """States are x = alpha x0 + sigma noise, in float32."""

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        """The first state, from unit noise."""
        first: torch.Tensor = self.start_scale * noise
        return first

    def advance(
        self, step: torch.Tensor, x: torch.Tensor, clean: torch.Tensor, history: Any
    ) -> tuple[torch.Tensor, Any]:
        """The next state, and the history for the next step. That is None at first.

        `step` is an index of one element, as a Python number would be compiled anew for each step.
        """
        raise NotImplementedError


def steps_of(calibration: Calibration) -> Callable[[torch.device], Steps] | None:
    """What puts its steps on a device. Nothing if they need the host, as maps and fresh noise do."""
    native, grid = calibration._native, calibration.grid
    if native.has_maps or native.has_clusters:
        return None
    if calibration.solver.name != "fitted":
        return plain_steps(calibration.solver, grid)
    arrays = host_arrays(calibration.solver)
    return functools.partial(_Fitted, grid, arrays, native.moves_start) if arrays else None


def plain_steps(solver: Solver, grid: Grid) -> Callable[[torch.device], Steps] | None:
    """Each step as a sum of the states and the estimates so far, if it is one."""
    settings, draws = solver.settings, []
    if (
        len(Sampler(solver, grid).calls()) != grid.steps
        or settings.get("unclipped_noise")
        or settings.get("eta")
    ):
        return None
    units = np.eye(2 * grid.steps)

    def noise(step: int) -> Floats:
        draws.append(step)
        return units[:1]

    stepper, weights = Stepper(solver, grid, predicts="x0", noise=noise), units[::2].copy()
    for step in range(grid.steps):
        stepper.prepare(weights[step : step + 1])
        stepper.advance(weights[step : step + 1], units[2 * step + 1 : 2 * step + 2])
    arrays = {"weights": weights.astype(np.float32), "start_scale": np.array(grid.start_scale, np.float32)}
    return None if draws else functools.partial(_Linear, arrays)


def clipped(clean: torch.Tensor, clipping: tuple[float, float] | None) -> torch.Tensor:
    """As `Model.clipped`, given its limit and its quantile."""
    if clipping is None:
        return clean
    limit, quantile = clipping
    if quantile == 0:
        return clean.clamp(-limit, limit)
    sizes = clean.flatten(1).abs().sort(1).values  # ONNX has no quantile.
    position = quantile * (sizes.shape[1] - 1)
    below, above = sizes[:, int(position)], sizes[:, min(int(position) + 1, sizes.shape[1] - 1)]
    own = below.lerp(above, position - int(position)).clamp(1.0, limit).reshape(-1, *[1] * (clean.ndim - 1))
    return (clean / own).clamp(-1.0, 1.0)


class _Fitted(Steps):
    def __init__(self, grid: Grid, arrays: Arrays, moves_start: bool, device: torch.device) -> None:
        moves = [[at.alpha, at.sigma, to.alpha, to.sigma] for at, to in itertools.pairwise(grid.levels)]
        scale = grid.levels[0].sigma if moves_start else grid.start_scale
        super().__init__(
            {"moves": np.array(moves, np.float32), "start_scale": np.array(scale, np.float32)}, device
        )
        self.table, self._moves_start = Table(arrays, device), moves_start

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        return super().start(noise) + self.table.start(noise) if self._moves_start else super().start(noise)

    def advance(
        self, step: torch.Tensor, x: torch.Tensor, clean: torch.Tensor, history: History | None
    ) -> tuple[torch.Tensor, History]:
        alpha, sigma, next_alpha, next_sigma = self.moves[step][0].unbind()
        noise = (x - alpha * clean) / sigma
        correction, history = self.table.correction(step + 1, clean, noise, history)
        return next_alpha * clean + next_sigma * noise + correction, history


class _Linear(Steps):
    def advance(
        self, step: torch.Tensor, x: torch.Tensor, clean: torch.Tensor, history: torch.Tensor | None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        terms = torch.stack([x, clean], -1)
        terms = terms if history is None else torch.cat([history, terms], -1)
        return terms @ self.weights[step][0, : terms.shape[-1]], terms
