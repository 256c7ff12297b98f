"""Prints the type stubs of the installed extension: write_stubs.py > python/chardiff/_core.pyi"""

import re
import subprocess
import sys

from nanobind.stubgen import StubGen

from chardiff import _core

HEAD = '''"""Written by scripts/write_stubs.py."""

from typing import Any

from ._arrays import FilePath, Floats
from ._model import Prediction
'''
EDITS = {
    # The package makes each array's precision match its engine's, and both engines have the same names.
    r"Annotated\[NDArray\[numpy\.float\d+\], dict\(shape=\([^)]*\)[^)]*\)\]": "Floats",
    r"Annotated\[(NDArray\[numpy\.\w+\]), dict\(shape=\([^)]*\)[^)]*\)\]": r"\1",
    r"(?s)\nclass float64:.*": "\nclass float64(float32): ...\n",
    r"def predicts\(self\) -> str": "def predicts(self) -> Prediction",
    r"from chardiff import Error as Error": "class Error(ValueError): ...",
    r"str \| os\.PathLike": "FilePath",
    # The enumerations exist only to be pickled, and their members' names are not Python's.
    r"\(enum\.Enum\):\n(    .*\n|\n)+": "(enum.Enum): ...\n",
    r"-> object\b": "-> Any",
}

generator = StubGen(_core)
generator.put(_core)
text = HEAD + generator.get()
for pattern, replacement in EDITS.items():
    text = re.sub(pattern, replacement, text)
for tidy in (["check", "--fix-only", "--select=I,F401", "--quiet"], ["format"]):
    command = [sys.executable, "-m", "ruff", *tidy, "--stdin-filename=python/chardiff/_core.pyi"]
    text = subprocess.check_output(command, input=text, text=True)
print(text, end="")
