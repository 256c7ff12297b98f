import re
import runpy
import subprocess
import sys

import numpy as np
import pytest

import chardiff


def test_the_quickstart_gains_and_needs_only_numpy(root):
    script = "import runpy, sys; sys.modules.update(torch=None, diffusers=None); runpy.run_path(sys.argv[1])"
    command = [sys.executable, "-c", script, root / "examples/python/quickstart.py"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    (narrow, guided), (plain, fitted) = (map(float, re.findall(r"\d\.\d+", line)) for line in lines)
    assert abs(guided - 0.67) < 0.5 * abs(narrow - 0.67)
    assert fitted < 0.2 * plain


def test_the_exported_policy_is_the_calibrated_run(root, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(root / "examples/python/export_policy.py")
    given = {"start": example["noise"], "conditions": example["goals"], "calibration": example["calibration"]}
    np.testing.assert_allclose(example["actions"], chardiff.sample(example["model"], **given), atol=1e-3)


def test_the_two_loops_agree(root):
    example = runpy.run_path(root / "examples/python/own_loop.py")
    np.testing.assert_allclose(example["x"], example["samples"], atol=1e-4)


@pytest.mark.training
def test_a_trained_unet_gains(root):
    example = runpy.run_path(root / "examples/python/diffusers_pipeline.py")
    plain, calibrated = (
        chardiff.sliced_wasserstein(example[name], example["real"]) for name in ("plain", "calibrated")
    )
    assert (example["fitted"] - example["long"]).std() < 0.5 * (example["plain"][:64] - example["long"]).std()
    assert calibrated < 0.5 * plain


def test_a_policy_in_three_calls_beats_ten_of_euler(root):
    errors = runpy.run_path(root / "examples/python/policy.py")["errors"]
    assert errors["fitted, 3 calls"] < errors["Euler, 10 calls"]


@pytest.mark.training
def test_a_trained_policy_succeeds_more_often_when_fitted_and_when_exported(root):
    rates = runpy.run_path(root / "examples/python/control_loop.py")["rates_of_success"]
    for steps in (2, 3):
        assert rates[f"Fitted, {steps} steps"] > rates[f"Euler, {steps} steps"]
    assert abs(rates["Fitted, 3 steps, in ONNX Runtime"] - rates["Fitted, 3 steps"]) < 0.01


def test_the_probability_flow_example(root):
    example = runpy.run_path(root / "examples/python/probability_flow.py")
    assert example["likelihood_error"] < 0.05
    assert example["default_error"] < 0.02
    assert example["correlation"] > 0.9


def test_inpainting_a_real_image(root):
    example = runpy.run_path(root / "examples/python/inpaint.py")
    assert example["after"] < 0.6 * example["before"]


def test_every_form_of_the_data_is_sketched(root):
    example = runpy.run_path(root / "examples/python/data.py")
    assert {sketch.shape for sketch in example["sketches"]} == {(3, 8, 8)}
    report = example["calibration"].validation
    assert report.after.sliced_w2 <= report.before.sliced_w2
