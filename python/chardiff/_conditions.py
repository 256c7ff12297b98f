"""Labels, observations or prompts, with one row for each sample."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ._arrays import Precision, is_tensor
from ._core import Error


class Conditions:
    """An array, a tensor or a list, or a dict or a tuple of those. Row 0 is for the sample `first`."""

    def __init__(self, values: Any, first: int = 0) -> None:
        self._values, self._first = values, first
        lengths: set[int] = set()
        self._each(lambda part: lengths.add(_length(part)))
        if not lengths or 0 in lengths or len(lengths - {1}) > 1:
            raise Error(f"the conditions need one row for each sample, but have {sorted(lengths)} rows")
        self.count = max(lengths)

    def rows(self, indices: list[int], dtype: Precision, device: Any) -> Any:
        """Those that a Query names, as tensors on the device if there is one."""
        picked = [(index - self._first) % self.count for index in indices]
        return self._each(lambda part: _take(part, [row % len(part) for row in picked], dtype, device))

    def _each(self, change: Callable[[Any], Any]) -> Any:
        values = self._values
        if isinstance(values, Mapping):
            return {key: change(part) for key, part in values.items()}
        several = isinstance(values, tuple) and any(getattr(part, "ndim", 0) > 0 for part in values)
        return tuple(map(change, values)) if several else change(values)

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


def _take(values: Any, rows: list[int], dtype: Precision, device: Any) -> Any:
    if is_tensor(values):
        return values[rows].to(device)
    if hasattr(values, "__array__"):
        taken = np.asarray(values)[rows]
    elif not is_tensor(values[0]) and np.asarray(values[0]).dtype.kind in "biuf":
        taken = np.array([values[row] for row in rows])
    else:
        return [values[row] for row in rows]
    taken = taken.astype(dtype) if taken.dtype.kind == "f" else taken
    if device is None or taken.dtype.kind not in "biuf":
        return taken
    import torch

    return torch.as_tensor(taken, device=device)
