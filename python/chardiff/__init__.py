"""Diffusion sampling, measured and corrected with characteristic functions.

For diffusers pipelines, import `chardiff.diffusers`.
"""

from importlib.metadata import version

try:
    from . import _core as _core
except ImportError as error:
    if "libfftw" not in str(error) and "libgomp" not in str(error):
        raise
    raise ImportError(
        "chardiff needs FFTW and OpenMP. On Debian or Ubuntu: apt-get install libfftw3-dev libgomp1"
    ) from error

from ._calibration import Calibration, calibrate
from ._core import (
    Error,
    Gradient,
    Grid,
    Judged,
    Level,
    Query,
    Schedule,
    Score,
    Solver,
    Validation,
    set_thread_count,
    thread_count,
)
from ._measures import (
    PrecisionRecall,
    TwoSampleTest,
    chf_distance,
    chf_distance_gradient,
    ecf,
    frechet_distance,
    precision_recall,
    sliced_wasserstein,
    two_sample_test,
)
from ._mixture import Mixture
from ._model import Model
from ._sampling import Drift, Progress, drift, invert, sample
from ._sketch import Sketch, sketch
from ._stepper import Stepper

__version__ = version("chardiff")

__all__ = [
    "Calibration",
    "Drift",
    "Error",
    "Gradient",
    "Grid",
    "Judged",
    "Level",
    "Mixture",
    "Model",
    "PrecisionRecall",
    "Progress",
    "Query",
    "Schedule",
    "Score",
    "Sketch",
    "Solver",
    "Stepper",
    "TwoSampleTest",
    "Validation",
    "calibrate",
    "chf_distance",
    "chf_distance_gradient",
    "drift",
    "ecf",
    "frechet_distance",
    "invert",
    "precision_recall",
    "sample",
    "set_thread_count",
    "sketch",
    "sliced_wasserstein",
    "thread_count",
    "two_sample_test",
]
