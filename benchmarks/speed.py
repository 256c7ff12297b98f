"""Runs our timings beside the peers', on equal threads, and prints the ratios as Markdown."""

import argparse
import json
import os
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import peers
import torch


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


def peer_works(name: str, compile_too: bool) -> Iterable[peers.Work]:
    kind, precision, *rest = name.split("/")
    dtype = torch.float64 if precision == "double" else torch.float32
    if kind == "step":
        return [peers.step(rest[0], dtype, *map(int, rest[1:]))]
    if kind in ("ecf", "gradient"):
        return peers.variants(peers.dense(kind == "gradient", dtype, *map(int, rest)), compile_too)
    return [] if kind == "fashion" else peers.variants(peers.sliced(kind, *map(int, rest)), compile_too)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench-speed"))
    parser.add_argument("--filter", default=".", help="a regular expression on the names")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--no-compile", action="store_true", help="leave out torch.compile, which is slow to start"
    )
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.set_grad_enabled(False)

    single, several = (ours(options.program, options.filter, threads) for threads in (1, options.threads))
    print(
        f"| Work | Ours, ms | Peer, ms | Ratio | Gain from {options.threads} threads |\n|---|---|---|---|---|"
    )
    for name, mine in several.items():
        theirs = min(map(seconds, peer_works(name, not options.no_compile)), default=None)
        beside = f"{1e3 * theirs:.3g} | {theirs / mine:.1f}" if theirs else " | "
        print(f"| {name} | {1e3 * mine:.3g} | {beside} | {single[name] / mine:.1f} |", flush=True)
    square = torch.randn(2048, 2048)
    rate = 2 * 2048**3 / seconds(lambda: square @ square) / 1e9
    print(f"\nPyTorch multiplies float matrices at {rate:.0f} GFLOP/s.")


if __name__ == "__main__":
    main()
