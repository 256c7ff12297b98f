"""How a pipeline's latents are seen as channels of an image, a video or a signal."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch


class Layout(NamedTuple):
    """Any layout gives right results. One that keeps neighbours together gains more."""

    shape: tuple[int, ...]  # Of one sample in the pipeline.
    axis: int  # Its channels.
    positions: tuple[int, ...]  # The other axes, as the library sees them.

    @classmethod
    def plain(cls, shape: tuple[int, ...]) -> Layout:
        return cls(shape, 0, shape[1:])

    @classmethod
    def guess(cls, estimate: torch.Tensor, config: Any) -> Layout:
        """From an estimate of x0. The channels are as many as the network's, and tokens have theirs last."""
        shape = tuple(estimate.shape[1:])
        channels = {getattr(config, key, None) for key in ("in_channels", "out_channels")}
        found = [axis for axis, side in enumerate(shape[:2]) if side in channels]
        axis = int(len(shape) == 2 and found != [0]) if len(shape) == 2 or not found else found[0]
        positions = shape[:axis] + shape[axis + 1 :]
        return cls(shape, axis, (1, *positions) if len(shape) == 2 else positions).like(estimate)

    @property
    def has_tokens(self) -> bool:
        return len(self.shape) == 2 and self.axis == 1

    def like(self, estimate: torch.Tensor) -> Layout:
        """The same for latents of another size. Nothing says how tokens make rows, but a picture shows it."""
        shape = tuple(estimate.shape[1:])
        if not self.has_tokens:
            others = shape[: self.axis] + shape[self.axis + 1 :]
            return Layout(shape, self.axis, self.positions[: len(self.positions) - len(others)] + others)
        count, x = shape[0], estimate[:1].float()
        widths = [
            width for width in range(2, count) if count % width == 0 and count / 8 <= width**2 <= 8 * count
        ]
        width = min(
            widths, key=lambda width: float((x[:, width:] - x[:, :-width]).square().mean()), default=count
        )
        return Layout(shape, 1, (count // width, width))

    @property
    def seen(self) -> tuple[int, ...]:
        return (self.shape[self.axis], *self.positions)

    def inward(self, x: torch.Tensor) -> torch.Tensor:
        """A model's output may have twice the channels."""
        return x.movedim(1 + self.axis, 1).reshape(len(x), -1, *self.positions)

    def outward(self, x: torch.Tensor) -> torch.Tensor:
        others = self.shape[: self.axis] + self.shape[self.axis + 1 :]
        return x.reshape(len(x), -1, *others).movedim(1, 1 + self.axis)
