"""What a user sees of a calibration."""

import io
import pickle
import sys

import pytest
from IPython.core.formatters import DisplayFormatter
from PIL import Image

import chardiff


def test_a_notebook_shows_what_the_command_draws(tmp_path, root, plane, command):
    calibration = chardiff.calibrate(plane.model(), steps=3, count=64)
    shown = Image.open(io.BytesIO(calibration.report()))
    assert "image/png" in DisplayFormatter().format(calibration)[0]
    model, report = root / "examples/models/plane.json", tmp_path / "report.png"
    command("calibrate", model=model, steps=3, count=64, out=tmp_path / "calibration", report=report)
    assert Image.open(report).size == shown.size
    assert Image.open(io.BytesIO(pickle.loads(pickle.dumps(calibration)).report())).height < shown.height


def test_an_unchecked_calibration_shows_its_text(plane):
    calibration = chardiff.calibrate(plane.model(), steps=3, count=8, validate=False)
    assert list(DisplayFormatter().format(calibration)[0]) == ["text/plain"]
    with pytest.raises(chardiff.Error, match="not checked"):
        calibration.report()


@pytest.mark.parametrize(
    ("terminal", "notebook", "progress", "shown"),
    [
        (True, False, None, True),
        (False, True, None, True),
        (False, False, None, False),
        (True, False, False, False),
    ],
)
def test_the_bar_shows_where_someone_is_watching(monkeypatch, plane, terminal, notebook, progress, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    clock = iter(range(10**9))
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setitem(sys.modules, "ipykernel", None)
    if not notebook:
        monkeypatch.delitem(sys.modules, "ipykernel")
    chardiff.calibrate(plane.model(), steps=3, count=8, progress=progress)
    assert ("long runs" in screen.getvalue()) == shown
    assert ("model evaluations" in screen.getvalue().split("first look")[0]) == shown
