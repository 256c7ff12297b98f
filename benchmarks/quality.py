"""The fitted solver against the best plain sampler and a trained rival.

Each sample is compared with the long run from the same noise, which no fit has seen. A model with classes is
fitted three times, each without a third of them, and each class is sampled by the fit that did not see it.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from networks import Array, Network, cached, cifar, fashion
from trained import TrainedSolver

import chardiff

Draw = Callable[[Array, Sequence[int]], Array]


def kernel_distance(a: Array, b: Array) -> float:
    """KID. Each sample's own partner is left out, which keeps it unbiased."""
    kernels = [(x @ y.T / x.shape[1] + 1) ** 3 for x, y in ((a, a), (b, b), (a, b))]
    total = kernels[0] + kernels[1] - 2 * kernels[2]
    return float(total.sum() - total.trace()) / (len(a) * (len(a) - 1))


class Bench:
    def __init__(self, network: Network, count: int, work: Path, seed: int) -> None:
        self.network, self.work, self.seed = network, work / network.name, seed
        self.classes = list(range(10 if network.guidance else 1))
        self.noise = np.random.default_rng(1).standard_normal((count, *network.shape), np.float32)
        self.top = 1000.0 if network.predicts == "flow" else 157.0
        self.pictures: dict[str, Array] = {}

    def reference(self) -> Array:
        grid = self.karras(32 if self.network.slow else 96, self.top, 0.01)
        return cached(lambda noise: self.plain(("ipndm", grid), len(noise)), self.work)(self.noise)

    def karras(self, steps: int, high: float, low: float) -> chardiff.Grid:
        return chardiff.Grid(
            self.network.schedule, steps, "karras", sigma_max=high, sigma_min=max(low, 0.0101)
        )

    def plain(self, pair: tuple[str, chardiff.Grid], count: int) -> Array:
        solver, grid = pair
        return chardiff.sample(
            self.network.model(self.classes), start=self.noise[:count], solver=solver, grid=grid
        )

    def measure(self, x: Array) -> Array:
        """Square error, each judge's Frechet distance, and on CIFAR-10 each judge's KID times 1000."""
        reference = self.reference()[: len(x)]
        features = [
            [judge(each.clip(-1, 1)).astype(float) for each in (x, reference)]
            for judge in self.network.judges.values()
        ]
        kernels = [1000 * kernel_distance(*pair) for pair in features if self.network.slow]
        return np.array(
            [
                np.mean((x - reference) ** 2),
                *(chardiff.frechet_distance(*pair) for pair in features),
                *kernels,
            ]
        )

    def plain_pairs(self, calls: int) -> Iterator[tuple[str, chardiff.Grid]]:
        schedule, slow = self.network.schedule, self.network.slow
        highs = (4 * calls, 12 * calls) if slow else {10, 20, 40, 80, self.top}
        lows = [end / calls for end in (0.5, 1, 2)] if slow else (0.03, 0.1, 0.2, 0.4)
        grids = [
            chardiff.Grid(schedule, calls),
            *(self.karras(calls, min(high, self.top), low) for high in highs for low in lows),
        ]
        if self.network.predicts == "flow":
            grids += [chardiff.Grid(schedule, calls, "trailing", shift=shift) for shift in (0.5, 1, 3)]
        solvers = ["unipc-2", "unipc-3", "ipndm", *([] if slow else ["ddim", "dpmpp-2m"])]
        return ((solver, grid) for solver in solvers for grid in grids)

    def best_plain(self, calls: int) -> Array:
        """The least value that any pair reaches, in each measure. The leaders of a trial run in full."""
        pairs = list(self.plain_pairs(calls))
        size, leaders = (24, 1) if self.network.slow else (100, 2)
        trials = np.array([self.measure(self.plain(pair, size))[:3] for pair in pairs])
        runs = [self.plain(pairs[k], len(self.noise)) for k in np.unique(trials.argsort(0)[:leaders])]
        figures = np.array([self.measure(x) for x in runs])
        self.pictures[f"Best plain, {calls} calls"] = runs[figures[:, 1].argmin()]
        least: Array = figures.min(0)
        return least

    def unseen(self, fit: Callable[[list[int]], Draw]) -> Array:
        if len(self.classes) == 1:
            return fit(self.classes)(self.noise, self.classes)
        x, labels = np.empty_like(self.noise), np.arange(len(self.noise)) % len(self.classes)
        for fold in range(3):
            rows = labels % 3 == fold
            x[rows] = fit([k for k in self.classes if k % 3 != fold])(self.noise[rows], labels[rows].tolist())
        return x

    def fitted(self, calls: int, **options: Any) -> tuple[Array, chardiff.Calibration]:
        made: list[chardiff.Calibration] = []

        def fit(labels: list[int]) -> Draw:
            made.append(
                chardiff.calibrate(self.network.model(labels), steps=calls, seed=self.seed, **options)
            )
            return lambda noise, given: chardiff.sample(
                self.network.model(given), start=noise, calibration=made[-1]
            )

        return self.unseen(fit), max(made, key=lambda calibration: calibration.model_evaluations)

    def rival(self, like: chardiff.Calibration) -> Array:
        ratios = [level.ratio for level in like.grid.levels[:-1]]

        def train(noise: Array, key: Array) -> Array:
            return self.unseen(
                lambda labels: TrainedSolver(self.network, labels, ratios, like.model_evaluations).sample
            )

        return cached(train, self.work)(self.noise, np.array([*ratios, like.model_evaluations]))

    def row(self, calls: int, run: str, figures: Array, note: str = "") -> None:
        print(f"| {calls} | {run} | {' | '.join(f'{value:.3g}' for value in figures)} | {note} |", flush=True)

    def table(self, all_calls: Sequence[int], only_ours: bool) -> None:
        kinds = ["FD", "KID x 1000"] if self.network.slow else ["FD"]
        measures = ["Square error", *(f"{kind}, {judge}" for kind in kinds for judge in self.network.judges)]
        print(f"\n{self.network.name}\n\n| Calls | Run | {' | '.join(measures)} | Evaluations |")
        print("|---" * (len(measures) + 3) + "|")
        for calls in all_calls:
            in_full = calls == 5 and not only_ours
            if not only_ours:
                self.row(calls, "Best plain", self.best_plain(calls))
            # Validation changes nothing where the fitted solver wins, and at many calls it is half the cost.
            x, calibration = self.fitted(calls, validate=in_full)
            self.pictures[f"Fitted, {calls} calls"] = x
            worth = f"; it reports being worth {calibration.validation.worth:.1f} calls" if in_full else ""
            self.row(calls, "Fitted", self.measure(x), f"{calibration.model_evaluations:,}{worth}")
            if not in_full:
                continue
            for name, options in (
                ("Not refined", {"refine": False, "validate": False}),
                ("`count=16`", {"count": 16}),
            ):
                x, other = self.fitted(calls, **options)
                self.row(calls, name, self.measure(x), f"{other.model_evaluations:,}")
            self.row(
                calls,
                "Trained rival",
                self.measure(self.rival(calibration)),
                f"{calibration.model_evaluations:,}",
            )

    def draw(self) -> None:
        rows = {"Long run": self.reference(), **dict(sorted(self.pictures.items()))}
        figure, axes = plt.subplots(len(rows), figsize=(10, 0.85 * len(rows)), layout="constrained")
        for (name, x), axis in zip(rows.items(), axes, strict=True):
            axis.imshow(np.hstack(list(x[:16].transpose(0, 2, 3, 1))).clip(-1, 1) / 2 + 0.5, cmap="gray")
            axis.set_title(name, fontsize=8, loc="left", pad=2)
            axis.set_axis_off()
        figure.savefig(self.work / "samples.png")


def main() -> None:
    names = ["unet", "flow-1", "flow-3", "flow-6", "cifar"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--calls", nargs="+", type=int, default=[3, 5, 10])
    parser.add_argument("--count", type=int, help="samples: by default 1,024, or 256 of CIFAR-10")
    parser.add_argument("--seed", type=int, default=0, help="of the calibrations")
    parser.add_argument("--only-ours", action="store_true")
    parser.add_argument("--work", type=Path, default=Path("build/quality"), help="slow results are kept here")
    options = parser.parse_args()
    for name in options.models:
        network = (
            cifar(options.work) if name == "cifar" else fashion(float(name[5:]) if name != "unet" else None)
        )
        bench = Bench(network, options.count or (256 if network.slow else 1024), options.work, options.seed)
        bench.table(options.calls, options.only_ours)
        bench.draw()


if __name__ == "__main__":
    main()
