"""Sharing a process or a machine: forks, PyTorch's threads, MKL, pickles, and the processor's vectors."""

import copy
import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import chardiff

NORMAL = """
import numpy as np, chardiff
def model(shape):
    return chardiff.Model(lambda x, level: level.sigma * x, shape)
"""


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_forked_worker_gives_what_its_parent_gives():
    code = """
import multiprocessing
def draw(seed):
    return chardiff.sample(model(64), 4096, steps=2, seed=seed)
first = draw(1)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(np.array_equal(first, pool.apply_async(draw, [1]).get(30)), chardiff.thread_count())
"""
    assert run(NORMAL + code, OMP_NUM_THREADS="2") == "True 2"


def test_the_thread_count_is_not_pytorchs():
    theirs, ours = torch.get_num_threads(), chardiff.thread_count()
    chardiff.set_thread_count(theirs + 2)
    try:
        assert (torch.get_num_threads(), chardiff.thread_count()) == (theirs, theirs + 2)
    finally:
        chardiff.set_thread_count(ours)


def test_stubs_with_fftws_names_do_not_stop_long_transforms(tmp_path):
    names = ("fftw_plan_many_r2r", "fftwf_plan_many_r2r")
    (tmp_path / "stubs.c").write_text("".join(f"void* {name}() {{ return 0; }}\n" for name in names))
    subprocess.run(["cc", "-shared", "-fPIC", "stubs.c", "-o", "stubs.so"], cwd=tmp_path, check=True)
    code = "print(chardiff.sample(model((1, 200)), 64, steps=2, guide=chardiff.Gradient()).shape)"
    assert run(NORMAL + code, LD_PRELOAD=str(tmp_path / "stubs.so")) == "(64, 1, 200)"


LIBRARY = Path(chardiff._core.__file__).parent / "lib"


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not (LIBRARY / "glibc-hwcaps").exists(), reason="one width"
)
def test_the_widest_library_that_the_processor_has_is_loaded():
    code = """
print(next(line.split("/")[-2] for line in open("/proc/self/maps") if "libchardiff" in line))
print(chardiff.sample(model(100), 100, solver="ddpm").std())
"""
    results = [
        run(NORMAL + code, GLIBC_TUNABLES=f"glibc.cpu.hwcaps={mask}").split() for mask in ("", "-AVX2")
    ]
    flags = Path("/proc/cpuinfo").read_text()
    built = {folder.name for folder in (LIBRARY / "glibc-hwcaps").iterdir()}
    allowed = [level for level, flag in (("x86-64-v4", "avx512vl"), ("x86-64-v3", "avx2")) if flag in flags]
    assert [folder for folder, _ in results] == [next((x for x in allowed if x in built), "lib"), "lib"]
    assert float(results[0][1]) == pytest.approx(float(results[1][1]), rel=1e-5)
    assert b"%ymm" not in subprocess.check_output(["objdump", "-d", chardiff._core.__file__])


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_settings_and_reports_can_be_copied_and_pickled(clone, plane):
    schedule = chardiff.Schedule.vp("cosine")
    model = plane.model(schedule)
    calibration = chardiff.calibrate(model, steps=3, count=16)
    grid = chardiff.Grid(schedule, 4, "karras")
    for value in (schedule, grid, grid.levels[1], chardiff.Solver("ddim", eta=0.3), calibration.solver):
        assert clone(value) == value
    assert str(clone(calibration.validation)) == str(calibration.validation)
    assert repr(clone(calibration.validation)) == repr(calibration.validation)
    guide = chardiff.Gradient("exact", strength=0.3, frequencies=7)
    theirs = chardiff.sample(clone(plane).model(schedule), 64, steps=3, guide=clone(guide))
    np.testing.assert_array_equal(theirs, chardiff.sample(model, 64, steps=3, guide=guide))


def test_the_package_imports_after_an_older_cpp_runtime():
    # conda's Python, and some wheels, load their own before any extension does.
    older = [*Path("/usr/lib").glob("*-linux-gnu/libstdc++.so.6")]
    if not older:
        pytest.skip("the system has no C++ runtime of its own")
    code = f"""
import ctypes
ctypes.CDLL({str(older[0])!r}, ctypes.RTLD_GLOBAL)
import torch, chardiff
model = chardiff.Model(lambda x, level: 0 * x, 4, predicts="x0")
assert chardiff.sample(model, 2, steps=2).shape == (2, 4)
try:
    chardiff.Solver("unheard of")
except chardiff.Error as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "unheard of" in done.stdout, done.stderr
