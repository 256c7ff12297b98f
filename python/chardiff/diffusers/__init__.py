"""Fewer steps in any diffusers pipeline: `pipeline.scheduler = calibrate(pipeline, steps=5)`."""

from ._calibrate import calibrate
from ._scheduler import CalibratedScheduler

__all__ = ["CalibratedScheduler", "calibrate"]
