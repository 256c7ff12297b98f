import runpy
import subprocess
import sys

import numpy as np

import chardiff


def test_the_quickstart_gains_and_needs_only_numpy(root):
    script = "import runpy, sys; sys.modules.update(torch=None, diffusers=None); runpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", script, root / "examples/python/quickstart.py"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    distances = {name: float(value) for name, value in map(str.split, lines)}
    assert distances["calibrated"] < 0.5 * distances["plain"]


def test_the_two_loops_agree(root):
    example = runpy.run_path(root / "examples/python/own_loop.py")
    np.testing.assert_allclose(example["x"], example["samples"], atol=1e-4)


def test_a_trained_unet_gains(root):
    example = runpy.run_path(root / "examples/python/diffusers_pipeline.py")
    plain, calibrated = (
        chardiff.sliced_wasserstein(example[name], example["real"]) for name in ("plain", "calibrated")
    )
    assert (example["fitted"] - example["long"]).std() < 0.5 * (example["plain"][:64] - example["long"]).std()
    assert calibrated < 0.5 * plain
