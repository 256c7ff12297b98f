"""A calibrated run as a torch module."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ._calibration import Calibration, require_calibration
from ._model import Model, require_model

if TYPE_CHECKING:
    import torch


def to_torch(model: Model, calibration: Calibration) -> torch.nn.Module:
    """A module whose `forward(noise, conditions=None)` is the whole run, as `sample(start=noise)` makes it.

    It has no data-dependent branch, so it passes `torch.compile(fullgraph=True)`, `torch.export` and ONNX
    export if the model's callable does. That is called with tensors, in the dtype of the noise. The steps are
    in float32.

    Args:
        model: Made with `device=`. It may be clipped or guided. The modules that its callable refers to
            become the result's own, and are not copied.
        calibration: Made with no sketch.
    """
    require_model(model)
    require_calibration(calibration)
    from ._torch.module import Run

    return Run(model, calibration)
