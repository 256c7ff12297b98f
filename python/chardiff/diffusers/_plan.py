"""Which call of a pipeline a calibration is for. It is kept in the calibration's notes."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._calibration import Calibration
from ._layout import Layout


def levels_given(asked: Mapping[str, Any]) -> dict[str, list[float]]:
    """Those among the arguments of `set_timesteps`."""
    return {
        name: [float(value) for value in asked[name]] for name in ("sigmas", "timesteps") if name in asked
    }


def steps_asked(asked: Mapping[str, Any]) -> int:
    return int(asked.get("num_inference_steps") or len(next(iter(levels_given(asked).values()), ())))


@dataclass
class Plan:
    steps: int  # The pipeline's `num_inference_steps`.
    layout: Layout
    given: dict[str, list[float]] = field(default_factory=dict)  # Any sigmas or timesteps that it brings.
    before: list[float] = field(default_factory=list)  # The timesteps that it skips at the start.
    after: list[float] = field(default_factory=list)  # And at the end.
    integer: bool | None = None  # Whether timesteps are integers.
    scales_input: bool = False  # Whether it calls `scale_model_input`.
    direct: bool = False  # Or else calls its network with just the latents and the timestep.

    @classmethod
    def of(cls, calibration: Calibration) -> Plan:
        """A calibration from elsewhere has only its steps and its shape."""
        if "diffusers" not in calibration._native.notes:
            return cls(calibration.grid.steps, Layout.plain(calibration.shape))
        values = json.loads(calibration._native.notes["diffusers"])
        values.setdefault("direct", bool(values.get("noise_name")))  # As format 2 has it.
        shape, axis, positions = values["layout"]
        values["layout"] = Layout(tuple(shape), axis, tuple(positions))
        return cls(**{each.name: values[each.name] for each in dataclasses.fields(cls)})

    def note_in(self, calibration: Calibration) -> None:
        notes = {"diffusers": json.dumps(dataclasses.asdict(self))}
        if self.layout.axis:
            notes["order"] = (
                f"its pipeline's latent {self.layout.shape}, with axis {self.layout.axis} moved first"
            )
        calibration._native.notes = notes

    @property
    def can_start(self) -> bool:
        """Whether the scheduler gets to change the noise before the first model call."""
        return (self.scales_input or self.direct) and not self.layout.has_tokens
