import json
import os
import subprocess
from pathlib import Path

import pytest

import chardiff

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    """A run with no seed draws fresh noise, but a test must not."""
    monkeypatch.setattr("chardiff._sampling.randbits", lambda bits: 0)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def plane():
    return chardiff.Mixture.load(ROOT / "examples/models/plane.json")


@pytest.fixture(scope="session")
def plane_sketch(plane):
    return chardiff.sketch(plane.draw(8192, seed=1))


@pytest.fixture(scope="session")
def plane_calibration(plane, plane_sketch):
    return chardiff.calibrate(
        plane.model(), plane_sketch, steps=5, solver="ddim", grid="quadratic", count=4096
    )


@pytest.fixture(scope="session")
def command():
    """Runs the compiled command, and returns its report."""
    program = Path(os.environ.get("CHARDIFF_BIN", ROOT / "build/bin"), "chardiff")
    if not program.exists():
        pytest.fail(f"{program} is missing: build it, or set CHARDIFF_BIN to its folder")

    def run(*arguments, **options):
        flags = [f"--{name}={value}" for name, value in options.items()]
        done = subprocess.run([program, *arguments, *flags, "--json"], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if done.stdout.startswith("{") else done.stdout.strip()

    return run
