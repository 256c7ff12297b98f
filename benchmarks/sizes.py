"""Whole jobs at the sizes of real latents. Each size runs in a process of its own, for its peak memory."""

import argparse
import math
import multiprocessing
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft

import chardiff

Shape = tuple[int, ...]
SHAPES = ["16,7", "1,28,28", "3,47,61", "4,64,64", "64,1024", "16,128,128", "16,13,48,80", "16,21,60,104"]


class TwoTones:
    """An exact flow model with a mean for each prompt. It keeps the time that it takes."""

    seconds = 0.0

    def __call__(self, x: Any, level: chardiff.Query) -> Any:
        start, alpha = time.perf_counter(), level.alpha
        mean = np.sin(np.array(level.conditions, np.float32)).reshape(-1, *[1] * (x.ndim - 1)) / 5
        y, variance = x - alpha * mean, level.sigma**2 + 0.09 * alpha**2
        tone = 0.6 * np.tanh(0.6 * alpha / variance * y)
        clean = mean + tone + 0.09 * alpha / variance * (y - alpha * tone)
        self.seconds += time.perf_counter() - start
        return clean


def fit(shape: Shape, folder: Path) -> list[str]:
    network = TwoTones()
    model = chardiff.Model(network, shape, predicts="x0", schedule=chardiff.Schedule.flow(), conditions=32)
    start = time.perf_counter()
    calibration = chardiff.calibrate(model, steps=5, count=32)
    own = time.perf_counter() - start - network.seconds
    # getrusage would report the parent's peak too.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    calibration.save(folder / "calibration")
    x = np.random.default_rng(0).standard_normal((1, *shape), np.float32)

    def cosines() -> None:
        options = {"axes": range(2, x.ndim), "norm": "ortho", "workers": chardiff.thread_count()}
        scipy.fft.idctn(scipy.fft.dctn(x, **options), **options)

    def steps() -> None:
        state, stepper = x.copy(), chardiff.Stepper(calibration.solver, calibration.grid, predicts="x0")
        while not stepper.done:
            stepper.prepare(state)
            stepper.advance(state, x)

    pair, run = (min(timeit.repeat(work, number=1, repeat=10)) for work in (cosines, steps))
    figures = (
        own,
        own / calibration.model_evaluations / pair,
        peak / 2**20,
        (folder / "calibration").stat().st_size / 1e3,
        200 * run,
    )
    return [f"{figure:.3g}" for figure in figures]


def with_data(shape: Shape, program: Path, folder: Path) -> list[str]:
    from interfaces import Command  # It loads PyTorch, which would count in a fit's memory.

    rows = 256 if math.prod(shape) < 2**20 else 64
    for seed, name in enumerate(("a.npy", "b.npy")):
        np.save(folder / name, np.random.default_rng(seed).standard_normal((rows, *shape), np.float32))
    command = Command(program, folder)
    sketch, compare = (
        command.run("sketch", "a.npy", "--out", "sketch"),
        command.run("compare", "a.npy", "b.npy"),
    )
    size = (folder / "sketch").stat().st_size / 1e6
    return [
        str(rows),
        f"{sketch[0]:.2g} / {sketch[1] / 1024:.2g}",
        f"{size:.2g}",
        f"{compare[0]:.2g} / {compare[1] / 1024:.2g}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES)
    parser.add_argument("--program", type=Path, default=Path("build/bin/chardiff"))
    options = parser.parse_args()
    print(
        "| Shape | Own time, s | Each evaluation, over SciPy | Peak, GB | File, KB | A step, ms",
        end=" ",
    )
    print("| Rows | `sketch`, s / GB | File, MB | `compare`, s / GB |\n" + "|---" * 10 + "|")
    for shape in (tuple(map(int, text.split(","))) for text in options.shapes):
        spawn = multiprocessing.get_context("spawn")
        with tempfile.TemporaryDirectory() as folder:
            with ProcessPoolExecutor(1, spawn) as pool:
                cells = pool.submit(fit, shape, Path(folder)).result()
            cells += with_data(shape, options.program, Path(folder))
        print(f"| {shape} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
