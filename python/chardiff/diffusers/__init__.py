"""Calibrated sampling in diffusers pipelines: `pipeline.scheduler = calibrate(unet, scheduler, steps)`."""

from ._calibrate import calibrate
from ._scheduler import CalibratedScheduler

__all__ = ["CalibratedScheduler", "calibrate"]
