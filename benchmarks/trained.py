"""The rival: a solver of scalar weights and levels, trained by backpropagation as S4S and DyWeight are.

It is given more than those have: our levels to start from, a free first row, and least squares for its first
weights. A backward pass is charged as one evaluation, though it costs more.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import timm
import torch
from networks import NO_CLASS, Array, Network, for_imagenet

import chardiff

LONG_RUNS, BATCH = 128, 8


class TrainedSolver:
    """Each state x / alpha is a weighted sum of a constant for each channel, the noise, and the estimates."""

    def __init__(
        self, network: Network, labels: Sequence[int], ratios: list[float], evaluations: int
    ) -> None:
        self.network, self.module = network, network.module()
        self.log_ratios = torch.tensor(ratios).log().requires_grad_()
        self.weights: list[torch.Tensor] = []
        self.units: list[torch.Tensor] = []
        torch.manual_seed(0)
        noise = torch.randn(LONG_RUNS, *network.shape)
        given = torch.tensor(labels)[torch.arange(LONG_RUNS) % len(labels)]
        states, calls = self.long_runs(noise, labels, ratios)
        with torch.no_grad():
            self.run(noise, given, states)
        each = evaluations // (1 if network.guidance in (None, 1) else 2)
        self.train(
            noise, given, states[-1], (each - LONG_RUNS * (calls + len(ratios))) // (2 * len(ratios) * BATCH)
        )

    def long_runs(
        self, noise: torch.Tensor, labels: Sequence[int], ratios: list[float]
    ) -> tuple[list[torch.Tensor], int]:
        """The states at the given levels and the samples, from four steps between each two levels."""
        ends = [max(1000 if self.network.predicts == "flow" else 157, 1.01 * ratios[0]), *ratios, 0.01]
        fine = [r for high, low in pairwise(ends) for r in np.geomspace(high, low, 4, endpoint=False)]
        seen: list[chardiff.Progress] = []
        grid = chardiff.Grid.from_ratios(self.network.schedule, [*fine, 0.01, 0])
        chardiff.sample(
            self.network.model(labels), start=noise, solver="unipc-3", grid=grid, observer=seen.append
        )
        return [torch.tensor(at.x / at.level.alpha) for at in (*seen[3:-2:4], seen[-1])], grid.steps

    def denoise(self, y: torch.Tensor, log_ratio: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        network, ratio = self.network, log_ratio.exp()
        alpha = 1 / (1 + ratio) if network.predicts == "flow" else (1 + ratio**2) ** -0.5
        here, below = (network.schedule.at_ratio(ratio.item() * share).time for share in (1, 0.99))
        time = (here + (log_ratio - log_ratio.detach()) * (here - below) / 0.01).expand(len(y))
        output = self.module(alpha * y, time, labels)
        if network.guidance is not None and network.guidance != 1:
            without = self.module(alpha * y, time, torch.full_like(labels, NO_CLASS))
            output = without + network.guidance * (output - without)
        if network.predicts == "noise":
            return y - ratio * output
        clean: torch.Tensor = alpha * ((alpha if network.predicts == "v" else 1) * y - ratio * output)
        return clean

    def run(
        self, noise: torch.Tensor, labels: torch.Tensor, targets: list[torch.Tensor] | None = None
    ) -> torch.Tensor:
        """With targets, each row is first fitted to its own."""
        terms = [*(one[:, None, None].expand_as(noise) for one in torch.eye(noise.shape[1])), noise]
        for i in range(len(self.log_ratios) + 1):
            table = torch.stack(terms, -1)
            if targets:
                self.fit_row(table.flatten(0, -2).double(), targets[i].flatten().double())
            y = table @ (self.units[i] @ self.weights[i]).float()
            if i < len(self.log_ratios):
                terms.append(self.denoise(y, self.log_ratios[i], labels))
        return y

    def fit_row(self, table: torch.Tensor, target: torch.Tensor) -> None:
        """Weights are kept in whitened units of the row's error, in which one rate suits them all."""
        basis, triangle = torch.linalg.qr(table)
        error = (target - basis @ (basis.T @ target)).norm()
        self.units.append(error * triangle.inverse())
        self.weights.append((basis.T @ target / error).requires_grad_())

    def train(self, noise: torch.Tensor, labels: torch.Tensor, samples: torch.Tensor, rounds: int) -> None:
        """The loss is in a ResNet's features at unit length, as LPIPS is, with square error beside it."""
        resnet = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=[0, 1, 2]
        )
        resnet.eval().requires_grad_(False)
        parameters = [*self.weights, self.log_ratios]
        optimiser = torch.optim.Adam(
            [{"params": self.weights, "lr": 0.03}, {"params": [self.log_ratios], "lr": 0.005}]
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, rounds)
        for rows in torch.randint(LONG_RUNS, (rounds, BATCH)):
            x = self.run(noise[rows], labels[rows])
            pairs = zip(*(resnet(for_imagenet(each, 64)) for each in (x, samples[rows])), strict=True)
            unit = torch.nn.functional.normalize
            loss = (x - samples[rows]).square().mean() + sum(
                (unit(a) - unit(b)).square().sum(1).mean() for a, b in pairs
            )
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1)
            optimiser.step()
            schedule.step()

    def sample(self, noise: Array, labels: Sequence[int]) -> Array:
        given = torch.tensor(labels)[torch.arange(len(noise)) % len(labels)]
        size = BATCH if self.network.slow else 64
        with torch.no_grad():
            parts = zip(torch.tensor(noise).split(size), given.split(size), strict=True)
            return torch.cat([self.run(*part) for part in parts]).numpy()
