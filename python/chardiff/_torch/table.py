"""A fitted solver's table, applied on any device as band/run.hpp applies it. The library computes it."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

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
    arrays |= {f"cosines_{k}": _core.cosine_matrix(side) for k, side in enumerate(sides)}
    whole = ("bands", "coarse", "volume", "signals", "ages")
    return {name: array.astype(np.int64 if name in whole else np.float32) for name, array in arrays.items()}


class Constants(torch.nn.Module):
    """Its arrays follow a parent to another device, but keep their precision."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], device: torch.device) -> None:
        super().__init__()
        for name, array in arrays.items():
            self.register_buffer(name, torch.tensor(array, device=device), persistent=False)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        super()._apply(lambda tensor: tensor.to(fn(tensor).device), recurse)  # type: ignore[no-untyped-call]
        return self


class Table(Constants):
    """Its methods take batches of any shape that has the table's number of values in each sample."""

    def __init__(self, arrays: Arrays, device: torch.device) -> None:
        terms = list(zip(arrays["signals"][0].tolist(), arrays["ages"][0].tolist(), strict=True))
        kinds = [arrays[name] for name in ("weights", "tied") if name in arrays]
        shaped = {
            # By row, kind, term and band.
            "weights": np.stack(
                [each.reshape(len(each), -1, len(terms)).swapaxes(1, 2) for each in kinds], 1
            ),
            **{name: arrays[name].reshape(-1, 1, 1, 1) for name in ("centres", "spreads")},
            **{name: arrays[name][0] for name in ("bands", "coarse")},
        }
        super().__init__({**arrays, **shaped}, device)
        self._terms, self._volume, self._watched = terms, arrays["volume"][0].tolist(), len(kinds) > 1
        turns = ("channel_axes", *(f"cosines_{k}" for k in range(3)))
        self._turns = [
            (name, self._volume[axis], math.prod(self._volume[axis + 1 :]))
            for axis, name in enumerate(turns)
            if len(arrays[name]) > 1
        ]
        mean = self._project(self.centres.expand(1, *self._volume)).reshape(self._volume[0], -1)
        mean[:, 1:] = 0  # A constant has one coefficient.
        mean = mean.reshape(1, -1).index_copy(1, self.coarse, self.coarse_mean)
        self.register_buffer("mean", mean, persistent=False)

    def start(self, noise: torch.Tensor) -> torch.Tensor:
        """What the first row adds to the first state."""
        return self._banded(self.weights[0, :1], [[self.mean], [self._project(noise)], []]).reshape(
            noise.shape
        )

    def correction(
        self, row: torch.Tensor, clean: torch.Tensor, noise: torch.Tensor, history: History | None
    ) -> tuple[torch.Tensor, History]:
        """What a row adds to DDIM's step, given the estimates of x0 and of the noise."""
        shape = clean.shape
        clean, noise = clean.reshape(-1, *self._volume), noise.reshape(-1, *self._volume)
        signals = [[self.mean], [self._project(noise)], [self._project(clean) - self.mean]]
        before, earlier, unusual = history or (clean, None, clean.new_zeros(shape[0], dtype=torch.bool))
        for signal in (1, 2) if earlier else ():
            value, *changes = (earlier or signals)[signal]
            depth = max([age for each, age in self._terms if each == signal] + [0])
            signals[signal] += [signals[signal][0] - value, *changes][:depth]
        deviations, change = (clean - self.centres) / self.spreads, (clean - before) / self.spreads
        if self._watched:
            signs = _signs(deviations.flatten(1), change.flatten(1), noise.flatten(1))
            unusual = unusual | ~((signs >= self.least[row]) & (signs <= self.most[row])).all(1)
        gated = self.spreads * self._gated(row, deviations, noise, change) * ~unusual.reshape(-1, 1, 1, 1, 1)
        total = self._banded(self.weights[row][0].index_select(0, unusual.long()), signals) + gated
        return total.reshape(shape), History(clean, signals, unusual)

    def _banded(self, weights: torch.Tensor, signals: list[list[torch.Tensor]]) -> torch.Tensor:
        """A term that the run is too young to have is 0."""
        total = torch.zeros_like(signals[1][0])
        for k, (signal, age) in enumerate(self._terms):
            if age < len(signals[signal]):
                total = torch.addcmul(total, weights[:, k].index_select(1, self.bands), signals[signal][age])
        return self._lift(total)

    def _gated(
        self, row: torch.Tensor, deviations: torch.Tensor, noise: torch.Tensor, change: torch.Tensor
    ) -> torch.Tensor:
        low, high, knee = self.ranges[row][0].unbind()
        squashed = deviations * (deviations**2 + self.width[0, 0] ** 2).rsqrt()
        t = ((2 * squashed - high - low) / (high - low)).clamp(-1.0, 1.0)
        features = [torch.ones_like(t), t]
        for _ in range(6):
            features.append(2 * t * features[-1] - features[-2])
        moving = 1 - 1 / (1 + change**2 / knee)  # ONNX's optimiser would drop a tiny knee from a sum.
        stacked = torch.stack([*features, moving, moving**2])
        sums: torch.Tensor = (self.gates[row].reshape(3, -1) @ stacked.flatten(1)).reshape(
            3, -1, *self._volume
        )
        return sums[0] + sums[1] * noise + sums[2] * change

    def _project(self, x: torch.Tensor) -> torch.Tensor:
        return self._turn_coarse(self._turn(x, back=False).flatten(1), self.coarse_axes.T)

    def _lift(self, x: torch.Tensor) -> torch.Tensor:
        return self._turn(self._turn_coarse(x, self.coarse_axes), back=True)

    def _turn(self, x: torch.Tensor, back: bool) -> torch.Tensor:
        """Multiplies along each axis where it lies, as moving an axis would copy the batch."""
        for name, side, stride in self._turns:
            matrix = getattr(self, name).T if back else getattr(self, name)
            x = x.reshape(-1, side) @ matrix.T if stride == 1 else matrix @ x.reshape(-1, side, stride)
        return x.reshape(-1, *self._volume)

    def _turn_coarse(self, x: torch.Tensor, axes: torch.Tensor) -> torch.Tensor:
        return x.index_copy(1, self.coarse, x.index_select(1, self.coarse) @ axes) if len(axes) else x


def _signs(deviations: torch.Tensor, change: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    def size(x: torch.Tensor, floor: float) -> torch.Tensor:
        return (x.square().mean(1) + floor).log()

    energy = size(deviations, 0.01)
    kurtosis = size(deviations.square(), 1e-4) - 2 * energy
    return torch.stack([deviations.mean(1), energy, kurtosis, size(change, 1e-4), size(noise, 0.01)], 1)
