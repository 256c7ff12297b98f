"""The work of each timing again, through the Python package and through the command."""

import subprocess
import time
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike
from peers import Work

import chardiff

MODELS = Path(__file__).resolve().parent.parent / "examples/models"
SCORES = ("wasserstein", "frechet", "precision", "two-sample")
RUNS = ("plain", "moments", "exact", "calibrated", "make-sketch", "calibrate")
RANDOM = np.random.default_rng(0)


def python_work(kind: str, dtype: DTypeLike, sizes: list[str]) -> Work | None:
    """Nothing for a kernel that the package does not offer by itself."""
    if kind in RUNS:
        return python_run(kind, dtype, int(sizes[0]), sizes[1])
    if kind == "step":
        return python_step(sizes[0], dtype, int(sizes[1]), int(sizes[2]))
    if kind == "fitted":
        return python_fitted(*map(int, sizes))
    rows, dimension, *count = map(int, sizes)
    a, b = (RANDOM.normal(size=(n, dimension)).astype(dtype) for n in (rows, *(count or [rows])))
    u, target = b / dimension**0.5, np.zeros(len(b), complex)
    works: dict[str, Work] = {
        "ecf": lambda: chardiff.ecf(a, u),
        "gradient": lambda: chardiff.chf_distance_gradient(a, u, target),
        "wasserstein": lambda: chardiff.sliced_wasserstein(a, b),
        "frechet": lambda: chardiff.frechet_distance(a, b),
        "precision": lambda: chardiff.precision_recall(a, b),
        "two-sample": lambda: chardiff.two_sample_test(a, b),
    }
    return works.get(kind)


def python_step(solver: str, dtype: DTypeLike, rows: int, dimension: int) -> Work:
    grid = chardiff.Grid(chardiff.Schedule.discrete(), 500, spacing="trailing")
    output = RANDOM.normal(size=(rows, dimension)).astype(dtype)
    x, stepper = output.copy(), chardiff.Stepper(solver, grid)

    def work() -> object:
        nonlocal stepper
        if stepper.done:
            x[:], stepper = output, chardiff.Stepper(solver, grid)
        stepper.prepare(x)
        return stepper.advance(x, output)

    return work


def python_fitted(rows: int, channels: int, side: int) -> Work:
    shape = (channels, side, side)
    model = chardiff.Model(lambda x, at: np.tanh(x * at.alpha / (at.sigma**2 + 0.1)), shape, predicts="x0")
    calibration = chardiff.calibrate(model, steps=5, count=8, validate=False, refine=False)
    output = RANDOM.standard_normal((rows, *shape), np.float32)

    def work() -> None:
        x, stepper = output.copy(), chardiff.Stepper(calibration.solver, calibration.grid, predicts="x0")
        calibration.start(x)
        while not stepper.done:
            stepper.prepare(x)
            stepper.advance(x, output)

    return work


def python_run(kind: str, dtype: DTypeLike, count: int, name: str) -> Work:
    mixture = chardiff.Mixture.load(MODELS / f"{name}.json")
    model, data = mixture.model(dtype=dtype), mixture.draw(count).astype(dtype)
    if kind == "make-sketch":
        return lambda: chardiff.sketch(data)
    sketch = chardiff.sketch(data)

    def calibrate() -> chardiff.Calibration:
        return chardiff.calibrate(model, sketch, steps=10, solver="ddpm", grid="quadratic", count=count)

    if kind == "calibrate":
        return calibrate
    maps = calibrate() if kind == "calibrated" else None
    guide = {"moments": chardiff.Gradient("moments"), "exact": chardiff.Gradient("exact")}.get(kind)
    return lambda: chardiff.sample(model, count, steps=10, solver="ddpm", guide=guide, calibration=maps)


class Command:
    """Runs the command in a folder. Its times include starting up, and reading and writing files."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program.resolve(), folder

    def run(self, *words: object) -> tuple[float, float]:
        """The seconds that it takes, and its peak memory in MB."""
        start = time.perf_counter()
        # A forked child would start with this process's peak, so GNU time reads it.
        report = subprocess.run(
            ["time", "-f", "%M", self.program, *map(str, words)],
            cwd=self.folder,
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - start, int(report.stderr.split()[-1]) / 1024

    def work(self, kind: str, count: int, name: str) -> Work:
        model = MODELS / f"{name}.json"
        np.save(self.folder / "data.npy", chardiff.Mixture.load(model).draw(count).astype(np.float32))
        run = ["--model", model, "--count", count, "--solver", "ddpm", "--grid", "quadratic", "--steps", 10]
        sample = ["sample", *run, "--out", "out.npy"]
        lines: dict[str, list[object]] = {
            "make-sketch": ["sketch", "data.npy", "--out", "sketch"],
            "calibrate": ["calibrate", *run, "--sketch", "sketch", "--out", "maps"],
            "calibrated": [*sample, "--calibration", "maps"],
            "plain": sample,
            **{form: [*sample, "--guide", "gradient", "--form", form] for form in ("moments", "exact")},
        }
        self.run(*lines["make-sketch"])
        self.run(*lines["calibrate"])
        return lambda: self.run(*lines[kind])
