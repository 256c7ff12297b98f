"""The caller's own state, which the library changes in place."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ._arrays import FLOAT32, FLOAT64, Floats, as_floats, is_tensor
from ._core import Error


class StateView:
    """Edits an array or a tensor of any float type, layout and device.

    What the library cannot work on directly is copied to the host and back. The rounding of a half-precision
    state is remembered, so that it does not add up over the steps.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        self._rounding: Floats | None = None

    @contextmanager
    def editing(self, value: Any) -> Iterator[Floats]:
        if (own := self.shared(value)) is not None:
            yield own
            return
        copy = as_floats(value, self._what).copy()
        if self._rounding is not None and self._rounding.shape == copy.shape:
            copy += self._rounding
        yield copy
        if is_tensor(value):
            value.copy_(value.new_tensor(copy))
        else:
            value[...] = copy
        if value.itemsize < 4:
            self._rounding = copy - as_floats(value, self._what)

    def shared(self, value: Any) -> Floats | None:
        """The value's own memory, if the library can work on that."""
        if is_tensor(value):
            if value.requires_grad or not value.is_floating_point():
                raise Error(f"{self._what} is changed in place, so it must be a float tensor without grad")
            if value.device.type != "cpu" or value.itemsize < 4:
                return None
            value = value.numpy()
        if not isinstance(value, np.ndarray) or "float" not in value.dtype.name:
            raise Error(f"{self._what} is changed in place, so it must be an array or a tensor of floats")
        if not value.flags.writeable:
            raise Error(f"{self._what} is changed in place, so it must be writable")
        direct = value.dtype in (FLOAT32, FLOAT64) and value.flags.c_contiguous and value.flags.aligned
        return np.asarray(value) if direct else None
