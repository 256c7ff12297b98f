"""The caller's own state, which the library changes in place."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ._arrays import FLOAT32, FLOAT64, Floats, as_floats, is_tensor, require_untraced
from ._core import Error

Result = TypeVar("Result")


class StateView:
    """Edits an array or a tensor of any float type, layout and device.

    What the library cannot work on directly is copied to the host and back. The rounding of a half-precision
    state is remembered, so that it does not add up over the steps.
    """

    def __init__(self, what: str) -> None:
        self._what = what
        self._rounding: Floats | None = None

    def edit(self, value: Any, change: Callable[[Floats], Result]) -> Result:
        if (own := self._shared(value)) is not None:
            return change(own)
        copy = as_floats(value, self._what).copy()
        if self._rounding is not None and self._rounding.shape == copy.shape:
            copy += self._rounding
        result = change(copy)
        if is_tensor(value):
            value.copy_(value.new_tensor(copy))
        else:
            value[...] = copy
        if value.itemsize < 4:
            self._rounding = copy - as_floats(value, self._what)
        return result

    def _shared(self, value: Any) -> Floats | None:
        """The value's own memory, if the library can work on that."""
        if is_tensor(value):
            require_untraced()
            if value.requires_grad or not value.is_floating_point():
                raise Error(f"{self._what} is changed in place, so it must be a float tensor without grad")
            if value.device.type != "cpu" or value.itemsize < 4:
                return None
            value = value.numpy()
        floats = isinstance(value, np.ndarray) and (value.dtype.kind == "f" or value.dtype.name == "bfloat16")
        if not floats or not (flags := value.flags).writeable:
            raise Error(
                f"{self._what} is changed in place, so it must be a writable array or tensor of floats"
            )
        direct = value.dtype in (FLOAT32, FLOAT64) and flags.c_contiguous and flags.aligned
        return np.asarray(value) if direct else None
