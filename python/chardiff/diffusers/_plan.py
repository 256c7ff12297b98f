"""Which call of a pipeline a calibration is for. It is kept in the calibration's notes."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._calibration import Calibration
from .._core import Error
from ._identity import Description
from ._layout import Layout


def part_of(variables: dict[str, Any]) -> dict[str, float]:
    """The arguments of a call that make it run only some of its steps."""
    names = ("denoising_start" if variables.get("denoising_start") else "strength", "denoising_end")
    values = {name: variables.get(name) for name in names}
    return {name: value for name, value in values.items() if isinstance(value, float) and 0 < value < 1}


def levels_given(**lists: Iterable[Any] | None) -> dict[str, list[float]]:
    return {name: [float(value) for value in values] for name, values in lists.items() if values is not None}


def _shown(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


@dataclass
class Plan:
    steps: int  # The pipeline's `num_inference_steps`.
    layout: Layout
    settings: dict[str, Any] = field(default_factory=dict)  # See `settings_of`.
    weights: dict[str, Description] = field(default_factory=dict)  # Of each network.
    part: dict[str, float] = field(default_factory=dict)
    given: dict[str, list[float]] = field(default_factory=dict)  # Any sigmas or timesteps that it brings.
    before: list[float] = field(default_factory=list)  # The timesteps that it skips at the start.
    after: list[float] = field(default_factory=list)  # And at the end.
    integer: bool | None = None  # Whether timesteps are integers.
    scales_input: bool = False  # Whether it calls `scale_model_input`.
    noise_name: str = ""  # Or the variable that holds its own noise when it sets the timesteps.

    @classmethod
    def of(cls, calibration: Calibration) -> Plan:
        """A calibration from elsewhere has only its steps and its shape."""
        if "diffusers" not in calibration._native.notes:
            return cls(calibration.grid.steps, Layout.plain(calibration.shape))
        values = json.loads(calibration._native.notes["diffusers"])
        shape, axis, positions = values.pop("layout")
        return cls(**values, layout=Layout(tuple(shape), axis, tuple(positions)))

    def note_in(self, calibration: Calibration) -> None:
        calibration._native.notes = {"diffusers": json.dumps(dataclasses.asdict(self))}

    @property
    def can_start(self) -> bool:
        """Whether the scheduler gets to change the noise before the first model call."""
        return self.scales_input or bool(self.noise_name)

    def call(self, **changes: Any) -> str:
        """The call that calibrates this, with some changes, for an error's advice."""
        values = {"steps": self.steps, **self.part, **changes}
        listed = ", ".join(f"{name}={_shown(value)}" for name, value in values.items())
        return f"calibrate(pipeline, {listed}, ...)"

    def require_settings(self, settings: dict[str, Any]) -> None:
        # A pipeline's own flags only follow from its arguments, which the user would know better.
        other = {
            name: settings[name]
            for name in sorted(self.settings, key=lambda name: name.startswith("do_"))
            if settings.get(name, self.settings[name]) != self.settings[name]
        }
        for name, value in other.items():
            changes = {name: value for name, value in other.items() if not name.startswith("do_")}
            raise Error(
                f"the calibration is for {name}={_shown(self.settings[name])}, not {_shown(value)}; "
                f"pass that to the pipeline, or call {self.call(**changes)}"
            )

    def require_levels(self, given: dict[str, list[float]], own: dict[str, list[float]]) -> None:
        for name, values in given.items():
            allowed = (self.given.get(name, []), own[name])
            if not any(len(each) == len(values) and np.allclose(each, values, 1e-4) for each in allowed):
                raise Error(
                    f"the calibration has levels of its own, and cannot run these {name}; leave them out"
                )
