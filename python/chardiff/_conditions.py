"""Labels, observations or prompts, with one row for each sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._arrays import is_tensor
from ._core import Error


class Conditions:
    """An array, a tensor or a list, or a dict of those. Row 0 belongs to the sample with index `first`."""

    def __init__(self, values: Any, first: int = 0) -> None:
        self._values, self._first = values, first
        lengths = {_length(each) for each in (values.values() if isinstance(values, Mapping) else [values])}
        if len(lengths) != 1 or 0 in lengths:
            raise Error(
                f"the conditions need one row for each sample, but have {sorted(lengths) or 'no'} rows"
            )
        self.count = lengths.pop()

    def rows(self, indices: list[int], device: Any) -> Any:
        """Those that a Query names, as tensors on the device if there is one."""
        picked = [(index - self._first) % self.count for index in indices]
        if isinstance(self._values, Mapping):
            return {key: _take(each, picked, device) for key, each in self._values.items()}
        return _take(self._values, picked, device)

    def sample_count(self, asked: int | None) -> int:
        if asked not in (None, self.count) and self.count != 1:
            raise Error(
                f"there are {asked} samples, but {self.count} conditions; give one for each, or one for all"
            )
        return asked or self.count


def _length(values: Any) -> int:
    if isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0 or not hasattr(values, "__len__"):
        raise Error(f"the conditions need one row for each sample, got a single {type(values).__name__}")
    return len(values)


def _take(values: Any, rows: list[int], device: Any) -> Any:
    if is_tensor(values):
        taken = values[rows]
    elif hasattr(values, "__array__"):
        taken = np.asarray(values)[rows]
    elif np.asarray(values[0]).dtype.kind in "biuf":
        taken = np.array([values[row] for row in rows])
    else:
        return [values[row] for row in rows]
    if device is None or (not is_tensor(taken) and taken.dtype.kind not in "biuf"):
        return taken
    import torch

    return torch.as_tensor(taken, device=device)
