"""A fitted solver's table, applied on any device as band/terms.hpp applies it. The library computes it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _core
from .._core import Solver

# Cosine transforms are matrix products here.
MAX_SIDE = 4096

Arrays = dict[str, NDArray[Any]]
History = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def host_arrays(solver: Solver) -> Arrays | None:
    """Nothing if a side is too long."""
    arrays = _core.table_arrays(solver)
    sides = [int(side) for side in arrays["volume"][0, 1:]]
    if max(sides) > MAX_SIDE:
        return None
    arrays |= {f"cosines {k}": _core.cosine_matrix(side) for k, side in enumerate(sides)}
    whole = ("bands", "coarse", "volume")
    return {name: array.astype(np.int32 if name in whole else np.float32) for name, array in arrays.items()}


class Table:
    """Its methods take batches of any shape that has the table's number of values in each sample."""

    def __init__(self, arrays: Arrays, volume: tuple[int, ...], device: torch.device) -> None:
        on = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        self._volume = volume
        self._bands, self._coarse = on["bands"][0], on["coarse"][0].long()
        self._coarse_axes, self._gates, self._width = on["coarse_axes"], on["gates"], on["width"][0, 0]
        self._weights = on["weights"].unflatten(1, (-1, 5)).mT
        self._centres, self._spreads = (on[name].reshape(-1, 1, 1, 1) for name in ("centres", "spreads"))
        turns = (on["channel_axes"], *(on[f"cosines {k}"] for k in range(3)))
        self._turns = [(axis - 4, matrix) for axis, matrix in enumerate(turns) if len(matrix) > 1]
        mean = self._project(self._centres.expand(1, *volume))
        self._mean = mean.index_copy(1, self._coarse, on["coarse_mean"])

    def start(self, noise: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The first state, at a level with this sigma."""
        w = self._weights[0][:2, self._bands]
        banded = self._lift(w[0] * self._mean + w[1] * self._project(noise))
        return sigma * noise + banded.reshape(noise.shape)

    def correction(
        self, row: torch.Tensor, clean: torch.Tensor, noise: torch.Tensor, history: History | None
    ) -> tuple[torch.Tensor, History]:
        """What a row adds to DDIM's step, given the estimates of x0 and of the noise."""
        shape = clean.shape
        clean, noise = clean.reshape(-1, *self._volume), noise.reshape(-1, *self._volume)
        offset, noise_bands = self._project(torch.cat([clean, noise])).chunk(2)
        offset = offset - self._mean
        before, offset_before, earlier = history or (clean, offset, torch.zeros_like(offset))
        change = offset - offset_before
        w = self._weights[row][0][:, self._bands]
        banded = w[0] * self._mean + w[1] * noise_bands + w[2] * offset + w[3] * change + w[4] * earlier
        total = self._lift(banded) + self._gated(self._gates[row][0], clean, noise, clean - before)
        return total.reshape(shape), (clean, offset, change)

    def _gated(
        self, gates: torch.Tensor, clean: torch.Tensor, noise: torch.Tensor, change: torch.Tensor
    ) -> torch.Tensor:
        low, high, knee = gates[0], gates[1], gates[2]
        deviations = (clean - self._centres) / self._spreads
        t = ((2 * deviations / torch.hypot(deviations, self._width) - high - low) / (high - low)).clamp(-1, 1)
        features = [torch.ones_like(t), t]
        for _ in range(6):
            features.append(2 * t * features[-1] - features[-2])
        square = (change / self._spreads) ** 2
        moving = square / (square + knee)
        sums = torch.stack([*features, moving, moving**2], -1) @ gates[3:].reshape(3, -1).T
        return self._spreads * (sums[..., 0] + sums[..., 1] * noise) + sums[..., 2] * change

    def _project(self, x: torch.Tensor) -> torch.Tensor:
        x = x.reshape(-1, *self._volume)
        for axis, matrix in self._turns:
            x = (x.movedim(axis, -1) @ matrix.T).movedim(-1, axis)
        x = x.flatten(1)
        return x.index_copy(1, self._coarse, x[:, self._coarse] @ self._coarse_axes.T)

    def _lift(self, x: torch.Tensor) -> torch.Tensor:
        x = x.index_copy(1, self._coarse, x[:, self._coarse] @ self._coarse_axes).reshape(-1, *self._volume)
        for axis, matrix in self._turns:
            x = (x.movedim(axis, -1) @ matrix).movedim(-1, axis)
        return x
