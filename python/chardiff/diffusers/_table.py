"""A fitted solver's table, applied on any device as band/run.hpp applies it. The library computes it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from .. import _core
from .._core import Solver

# Cosine transforms are matrix products here.
MAX_SIDE = 4096

Arrays = dict[str, NDArray[Any]]


class History(NamedTuple):
    clean: torch.Tensor  # The latest estimate of x0.
    signals: list[list[torch.Tensor]]  # The coefficients of each: its value, then its changes, newest first.
    unusual: torch.Tensor  # Whether each sample has left the range that the fit saw.


def host_arrays(solver: Solver) -> Arrays | None:
    """Nothing if a side is too long."""
    arrays: Arrays = _core.table_arrays(solver)
    sides = [int(side) for side in arrays["volume"][0, 1:]]
    if max(sides) > MAX_SIDE:
        return None
    arrays |= {f"cosines {k}": _core.cosine_matrix(side) for k, side in enumerate(sides)}
    whole = ("bands", "coarse", "volume", "signals", "ages")
    return {name: array.astype(np.int32 if name in whole else np.float32) for name, array in arrays.items()}


class Table:
    """Its methods take batches of any shape that has the table's number of values in each sample."""

    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        on = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
        self._on, self._volume = on, arrays["volume"][0].tolist()
        self._terms = list(zip(arrays["signals"][0].tolist(), arrays["ages"][0].tolist(), strict=True))
        self._bands, self._coarse = on["bands"][0], on["coarse"][0].long()
        kinds = [on[name].unflatten(1, (-1, len(self._terms))).mT for name in ("weights", "tied") if name in on]
        self._weights = torch.stack(kinds, 1)  # By row, kind, term and band.
        self._centres, self._spreads = (on[name].reshape(-1, 1, 1, 1) for name in ("centres", "spreads"))
        turns = (on["channel_axes"], *(on[f"cosines {k}"] for k in range(3)))
        self._turns = [(axis - 4, matrix) for axis, matrix in enumerate(turns) if len(matrix) > 1]
        mean = self._project(self._centres.expand(1, *self._volume))
        self._mean = mean.index_copy(1, self._coarse, on["coarse_mean"])

    def start(self, noise: torch.Tensor, sigma: torch.Tensor) -> torch.Tensor:
        """The first state, at a level with this sigma."""
        banded = self._banded(self._weights[0, :1], [[self._mean], [self._project(noise)], []])
        return sigma * noise + banded.reshape(noise.shape)

    def correction(
        self, row: torch.Tensor, clean: torch.Tensor, noise: torch.Tensor, history: History | None
    ) -> tuple[torch.Tensor, History]:
        """What a row adds to DDIM's step, given the estimates of x0 and of the noise."""
        shape = clean.shape
        clean, noise = clean.reshape(-1, *self._volume), noise.reshape(-1, *self._volume)
        of_noise, of_clean = self._project(torch.cat([noise, clean])).chunk(2)
        signals = [[self._mean], [of_noise], [of_clean - self._mean]]
        before, earlier, unusual = history or (clean, None, clean.new_zeros(len(clean), dtype=torch.bool))
        for signal in (1, 2) if earlier else ():
            value, *changes = (earlier or signals)[signal]
            depth = max([age for each, age in self._terms if each == signal] + [0])
            signals[signal] += [signals[signal][0] - value, *changes][:depth]
        deviations, change = (clean - self._centres) / self._spreads, (clean - before) / self._spreads
        if "tied" in self._on:
            signs = _signs(deviations.flatten(1), change.flatten(1))
            unusual = unusual | ~((signs >= self._on["least"][row]) & (signs <= self._on["most"][row])).all(1)
        gated = self._spreads * self._gated(row, deviations, noise, change) * ~unusual.reshape(-1, 1, 1, 1, 1)
        total = self._banded(self._weights[row][0][unusual.long()], signals) + gated
        return total.reshape(shape), History(clean, signals, unusual)

    def _banded(self, weights: torch.Tensor, signals: list[list[torch.Tensor]]) -> torch.Tensor:
        """A term that the run is too young to have is 0."""
        total = torch.zeros_like(signals[1][0])
        for k, (signal, age) in enumerate(self._terms):
            if age < len(signals[signal]):
                total = torch.addcmul(total, weights[:, k].index_select(1, self._bands), signals[signal][age])
        return self._lift(total)

    def _gated(
        self, row: torch.Tensor, deviations: torch.Tensor, noise: torch.Tensor, change: torch.Tensor
    ) -> torch.Tensor:
        low, high, knee = self._on["ranges"][row][0].unbind()
        squashed = deviations / torch.hypot(deviations, self._on["width"][0, 0])
        t = ((2 * squashed - high - low) / (high - low)).clamp(-1, 1)
        features = [torch.ones_like(t), t]
        for _ in range(6):
            features.append(2 * t * features[-1] - features[-2])
        moving = change**2 / (change**2 + knee)
        sums = torch.stack([*features, moving, moving**2], -1) @ self._on["gates"][row].reshape(3, -1).T
        return sums[..., 0] + sums[..., 1] * noise + sums[..., 2] * change

    def _project(self, x: torch.Tensor) -> torch.Tensor:
        x = x.reshape(-1, *self._volume)
        for axis, matrix in self._turns:
            x = (x.movedim(axis, -1) @ matrix.T).movedim(-1, axis)
        x = x.flatten(1)
        return x.index_copy(1, self._coarse, x[:, self._coarse] @ self._on["coarse_axes"].T)

    def _lift(self, x: torch.Tensor) -> torch.Tensor:
        x = x.index_copy(1, self._coarse, x[:, self._coarse] @ self._on["coarse_axes"])
        x = x.reshape(-1, *self._volume)
        for axis, matrix in self._turns:
            x = (x.movedim(axis, -1) @ matrix).movedim(-1, axis)
        return x


def _signs(deviations: torch.Tensor, change: torch.Tensor) -> torch.Tensor:
    energy = (deviations.square().mean(1) + 0.01).log()
    kurtosis = (deviations.square().square().mean(1) + 1e-4).log() - 2 * energy
    return torch.stack([deviations.mean(1), energy, kurtosis, (change.square().mean(1) + 1e-4).log()], 1)
