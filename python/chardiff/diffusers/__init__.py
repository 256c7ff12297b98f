"""One line for a diffusers pipeline: `calibrate` gives it fewer steps, and `guided` corrects its own."""

from ._calibrate import calibrate
from ._guided import guided
from ._pipeline import grid
from ._scheduler import CalibratedScheduler

__all__ = ["CalibratedScheduler", "calibrate", "grid", "guided"]
