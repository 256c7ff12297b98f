"""Diffusion sampling, measured and corrected with characteristic functions.

For diffusers pipelines, import `chardiff.diffusers`, and for k-diffusion's models, `chardiff.k_diffusion`.
"""

from importlib.metadata import version

try:
    from . import _core as _core
except ImportError as error:
    if not any(name in str(error) for name in ("libfftw", "libgomp", "libpng", "Magick", "libzip")):
        raise
    raise ImportError(
        "chardiff needs FFTW, OpenMP, libpng, GraphicsMagick and libzip. On Debian: "
        "apt-get install libfftw3-dev libgomp1 libpng-dev libgraphicsmagick1-dev libzip-dev"
    ) from error

from ._calibration import Calibration, calibrate, sketch_model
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
from ._export import to_torch
from ._likelihood import log_likelihood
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
from ._posterior import Blur, Dense, Downsample, Mask, Operator, posterior
from ._sampling import Drift, Progress, drift, invert, sample
from ._sketch import Sketch, sketch
from ._stepper import Stepper

__version__ = version("chardiff")

__all__ = [
    "Blur",
    "Calibration",
    "Dense",
    "Downsample",
    "Drift",
    "Error",
    "Gradient",
    "Grid",
    "Judged",
    "Level",
    "Mask",
    "Mixture",
    "Model",
    "Operator",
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
    "log_likelihood",
    "posterior",
    "precision_recall",
    "sample",
    "set_thread_count",
    "sketch",
    "sketch_model",
    "sliced_wasserstein",
    "thread_count",
    "to_torch",
    "two_sample_test",
]
