"""The command leaves its inputs whole, and no temporary file behind."""

import shutil
import subprocess

import pytest

# Stands in for libc's rename, and sends the signal just as the second file is to be put in place.
INTERRUPT = """
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
int rename(const char* from, const char* to) {
  if (strstr(to, ".png")) raise(SIGTERM);
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
"""


def test_a_signal_removes_a_second_temporary_file_with_a_shorter_path(command, root, tmp_path, monkeypatch):
    library, long, short = tmp_path / "interrupt.so", tmp_path / ("long" * 20), tmp_path / "s"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=INTERRUPT.encode(), check=True
    )
    long.mkdir()
    short.mkdir()
    monkeypatch.setenv("LD_PRELOAD", str(library))
    plane = root / "examples/models/plane.json"
    with pytest.raises(AssertionError):
        command("calibrate", model=plane, steps=3, count=16, out=long / "fit", report=short / "a.png")
    assert [path.name for path in long.iterdir()] == ["fit"]
    assert not list(short.iterdir())


def test_a_models_outside_weights_are_not_overwritten(command, root, tmp_path):
    folder = shutil.copytree(root / "tests/data/onnx/outside", tmp_path / "model")
    before = (folder / "half").read_bytes()
    with pytest.raises(AssertionError, match="would overwrite the input"):
        command("calibrate", model=folder / "model.onnx", steps=3, out=folder / "half")
    assert (folder / "half").read_bytes() == before
