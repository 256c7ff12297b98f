"""Runs our timings beside the peers', on equal threads, and prints the ratios as Markdown."""

import argparse
import ctypes
import json
import operator
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import fitted_peers
import interfaces
import numpy as np
import peers
import torch

import chardiff

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
EIGEN_PRODUCT = """#include <Eigen/Dense>
#include <iostream>
int main() {
  const Eigen::MatrixXf a = Eigen::MatrixXf::Random(64, 64), b = a * a;
  std::cout << b.sum();
}"""


def seconds(work: peers.Work) -> float:
    """The mean of the fastest of three rounds, after a warm-up."""
    work()
    rounds = []
    for _ in range(3):
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < 0.05:
            work()
            calls += 1
        rounds.append(elapsed / calls)
    return min(rounds)


def ours(program: Path, pattern: str, threads: int) -> dict[str, float]:
    flags = ["--benchmark_format=json", "--benchmark_repetitions=3", f"--benchmark_filter={pattern}"]
    run = subprocess.run(
        [program, "--benchmark_min_time=0.1", *flags],
        env={**os.environ, "OMP_NUM_THREADS": str(threads)},
        check=True,
        stdout=subprocess.PIPE,
    )
    best: dict[str, float] = {}
    for entry in json.loads(run.stdout)["benchmarks"]:
        if entry["run_type"] == "iteration":
            name = entry["run_name"].removesuffix("/real_time")
            best[name] = min(best.get(name, float("inf")), entry["real_time"] * 1e-9)
    return best


def peer_works(kind: str, dtype: torch.dtype, sizes: list[str], compile_too: bool) -> Iterable[peers.Work]:
    if kind == "step":
        return [peers.step(sizes[0], dtype, *map(int, sizes[1:]))]
    if kind in interfaces.SCORES:
        return peers.score(kind, dtype, *map(int, sizes))
    if kind in ("ecf", "gradient"):
        build = peers.dense(kind == "gradient", dtype, *map(int, sizes))
    elif kind in ("sketch", "fit", "replay"):
        build = peers.sliced(kind, dtype, *map(int, sizes))
    elif kind in ("fitted", "patches"):
        build = (fitted_peers.run if kind == "fitted" else fitted_peers.patches)(*map(int, sizes))
    elif kind == "plain":
        build = peers.mixture_run(dtype, int(sizes[0]), interfaces.MODELS / f"{sizes[1]}.json")
    else:
        return []
    return peers.variants(build, compile_too)


def others(name: str, command: interfaces.Command, compile_too: bool) -> list[float | None]:
    """The seconds through Python, through the command, and of the fastest peer."""
    kind, precision, *sizes = name.split("/")
    if kind == "fashion":
        return [None] * 3
    single = precision == "float"
    works = [
        [interfaces.python_work(kind, np.float32 if single else np.float64, sizes)],
        [command.work(kind, int(sizes[0]), sizes[1]) if single and kind in interfaces.RUNS else None],
        peer_works(kind, torch.float32 if single else torch.float64, sizes, compile_too),
    ]
    return [min((seconds(work) for work in each if work), default=None) for each in works]


def print_streaming(command: interfaces.Command) -> None:
    print("\n| Command, on `d32` | Samples | Seconds | Peak MB |\n|---|---|---|---|")
    for count in (100_000, 1_000_000):
        sample = ["sample", "--model", interfaces.MODELS / "d32.json", "--steps", 10, "--count", count]
        for words in (
            [*sample, "--out", "a.npy"],
            ["sketch", "a.npy", "--out", "sketch"],
            ["compare", "a.npy", "a.npy"],
        ):
            print(f"| {words[0]} | {count} | {' | '.join(f'{x:.3g}' for x in command.run(*words))} |")


def print_product_rates() -> None:
    print()
    for dtype in (np.float32, np.float64):
        square = np.ones((3072, 3072), dtype)
        for name, x in (("NumPy", square), ("PyTorch", torch.from_numpy(square))):
            rate = 2 * len(square) ** 3 / seconds(partial(operator.matmul, x, x)) / 1e9
            print(f"- {name} multiplies {square.dtype} matrices at {rate:.0f} GFLOP/s.")


def print_compile_times(folder: Path) -> None:
    (folder / "product.cpp").write_text(EIGEN_PRODUCT)
    flags = "-std=c++23 -O2 -DNDEBUG -march=native -fopenmp -Iinclude -I/usr/include/eigen3"
    for name, *words in (
        ("a product of two Eigen matrices", str(folder / "product.cpp")),
        ("the quick start", "examples/quickstart.cpp"),
        ("the same with chardiff::precompiled", "examples/quickstart.cpp", "-DCHARDIFF_PRECOMPILED=extern"),
    ):
        line = ["g++", *flags.split(), *words, "-c", "-o", str(folder / "out.o")]
        print(f"- Compiling {name} takes {seconds(partial(subprocess.run, line, check=True)):.1f} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=Path, default=Path("build/bin"), help="their folder")
    parser.add_argument("--filter", help="a regular expression: time only the work with such a name")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--no-compile", action="store_true", help="leave out torch.compile, which is slow to start"
    )
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = str(options.threads)
    for set_threads in (torch.set_num_threads, chardiff.set_thread_count):
        set_threads(options.threads)
    torch.set_grad_enabled(False)
    # Otherwise glibc hands back PyTorch's temporaries, and page faults slow it down erratically.
    ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 1 << 30)
    ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 1 << 25)

    program, pattern = options.programs / "bench-speed", options.filter or "."
    single, several = (ours(program, pattern, threads) for threads in (1, options.threads))
    print(f"| Work | Headers, ms | Python | Command | Peer | Ratio | Gain from {options.threads} threads |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        command = interfaces.Command(options.programs / "chardiff", Path(folder))
        for name, mine in several.items():
            times = [mine, *others(name, command, not options.no_compile)]
            cells = [f"{1e3 * each:.4g}" if each else "" for each in times]
            ratio = f"{times[-1] / mine:.1f}" if times[-1] else ""
            print(f"| {name} | {' | '.join(cells)} | {ratio} | {single[name] / mine:.1f} |", flush=True)
        if not options.filter:
            print_streaming(command)
            print_product_rates()
            print_compile_times(Path(folder))


if __name__ == "__main__":
    main()
