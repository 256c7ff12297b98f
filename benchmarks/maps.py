"""Maps from data, on the Fashion model: tables, and a plot of the Frechet distance against model calls."""

import argparse
import gzip
import json
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

Runs = dict[tuple[str, str, int], list[dict[str, Any]]]


def images(folder: Path, split: str, work: Path) -> Path:
    packed = gzip.decompress((folder / f"{split}-images-idx3-ubyte.gz").read_bytes())
    np.save(work / f"{split}.npy", np.frombuffer(packed, np.uint8, offset=16).reshape(-1, 1, 28, 28))
    return work / f"{split}.npy"


def read_runs(path: Path) -> Runs:
    runs: Runs = defaultdict(list)
    for line in map(json.loads, path.read_text().splitlines()):
        runs[line["method"], line["setting"], line["calls"]].append(line)
    return runs


def mean(seeds: list[dict[str, Any]], field: str) -> Any:
    return np.mean([seed[field] for seed in seeds], axis=0)


def print_table(runs: Runs) -> None:
    print(
        "\n| Method | Setting | Calls | Seeds "
        "| FD, layout | FD, texture | Precision | Recall | One-time calls |"
    )
    print("|---" * 9 + "|")
    for (method, setting, calls), seeds in runs.items():
        layout, texture, cost = (mean(seeds, field) for field in ("judge", "texture", "cost"))
        figures = f"{layout[0]:.2f} | {texture[0]:.3f} | {layout[1]:.2f} | {layout[2]:.2f}"
        once = f"{cost:,.0f}" if cost else ""
        print(f"| {method} | {setting} | {calls} | {len(seeds)} | {figures} | {once} |")


def plot(runs: Runs, path: Path) -> None:
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for axis, field, title in zip(axes, ("judge", "texture"), ("Layout judge", "Texture judge"), strict=True):
        lines: dict[tuple[bool, str], dict[int, float]] = defaultdict(dict)
        for (method, setting, calls), seeds in runs.items():
            line = lines[method == "plain", setting.split(",")[0] if method == "plain" else method]
            line[calls] = min(line.get(calls, np.inf), mean(seeds, field)[0])
        for (plain, name), line in lines.items():
            label = ("each plain solver" if name == "ddim" else None) if plain else name
            axis.plot(list(line), list(line.values()), "o-", color="0.8" if plain else None, label=label)
        axis.set(title=title, xlabel="model calls for each sample", ylabel="Frechet distance", yscale="log")
        axis.set_xticks([5, 10])
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/bench-images"))
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--work", type=Path, default=Path("build/maps"), help="finished runs here are reused")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ablation", action="store_true", help="run bench-calibration's ablation instead")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    data = [images(options.data, split, options.work) for split in ("train", "t10k")]
    if options.ablation:
        for files in ([], data):
            subprocess.run([options.program.with_name("bench-calibration"), "ablation", *files], check=True)
        return
    for part in ("solvers", "rivals"):
        path = options.work / f"{part}.jsonl"
        if not path.exists():
            path.write_bytes(subprocess.check_output([options.program, part, *data, str(options.seeds)]))
        print_table(read_runs(path))
    plot(read_runs(options.work / "rivals.jsonl"), options.work / "maps.png")


if __name__ == "__main__":
    main()
