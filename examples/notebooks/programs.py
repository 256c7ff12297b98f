"""Runs the compiled programs for the notebooks. They are in build/bin, or in $CHARDIFF_BIN."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[2]
MODELS = ROOT / "examples/models"

_folder = tempfile.TemporaryDirectory()
SCRATCH = Path(_folder.name)


def run(program: str, *arguments: object) -> str:
    """Returns what the program printed."""
    path = Path(os.environ.get("CHARDIFF_BIN", ROOT / "build/bin"), program)
    if not path.exists():
        raise FileNotFoundError(
            f"{path} is missing. In {ROOT}, run:\n"
            "scripts/install onnx && cmake --preset release && cmake --build build"
        )
    done = subprocess.run([str(path), *map(str, arguments)], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr.strip())
    return done.stdout


def chardiff(command: str, *arguments: object, **options: object) -> Any:
    """Returns the command's report. An option such as `sigma_max=40` stands for `--sigma-max 40`."""
    flags = [part for name, value in options.items() for part in ("--" + name.replace("_", "-"), value)]
    return json.loads(run("chardiff", command, *arguments, *flags, "--json"))


def sample(**options: object) -> NDArray[np.float32]:
    chardiff("sample", out=SCRATCH / "samples.npy", **options)
    samples: NDArray[np.float32] = np.load(SCRATCH / "samples.npy")
    return samples
