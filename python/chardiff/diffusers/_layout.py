"""How a pipeline's latents are seen as channels of an image, a video or a signal."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import torch

from .._core import Error


class Layout(NamedTuple):
    """Any layout gives right results. One that keeps neighbours together gains more."""

    shape: tuple[int, ...]  # Of one sample in the pipeline.
    axis: int  # Its channels.
    positions: tuple[int, ...]  # The other axes, as the library sees them.

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> Layout:
        return cls(shape, 0, shape[1:])

    @classmethod
    def guess(cls, shape: tuple[int, ...], config: Any, settings: dict[str, float]) -> Layout:
        """The channels are as many as the network's, and tokens fill a grid of the picture's proportions."""
        channels = {getattr(config, key, None) for key in ("in_channels", "out_channels")}
        found = [axis for axis, side in enumerate(shape) if side in channels]
        height, width = settings.get("height"), settings.get("width")
        tokens = len(shape) == 2 and bool(height and width)
        axis = 1 if tokens else found[0] if found and found[0] < 2 else 0
        positions = shape[:axis] + shape[axis + 1 :]
        if tokens and height and width:
            rows = round(math.sqrt(shape[0] * height / width))
            if rows > 0 and shape[0] % rows == 0:
                positions = (rows, shape[0] // rows)
        return cls(shape, axis, positions)

    @property
    def seen(self) -> tuple[int, ...]:
        return (self.shape[self.axis], *self.positions)

    def inward(self, x: torch.Tensor) -> torch.Tensor:
        """A model's output may have twice the channels."""
        return x.movedim(1 + self.axis, 1).reshape(len(x), -1, *self.positions)

    def outward(self, x: torch.Tensor) -> torch.Tensor:
        others = self.shape[: self.axis] + self.shape[self.axis + 1 :]
        return x.reshape(len(x), -1, *others).movedim(1, 1 + self.axis)

    def require(self, sample: torch.Tensor) -> None:
        if sample.shape[1:] != self.shape:
            raise Error(
                f"the sample has shape {tuple(sample.shape)}, expected {(len(sample), *self.shape)}: "
                "a calibration is for one size, so call calibrate with this run's height, width or image"
            )
