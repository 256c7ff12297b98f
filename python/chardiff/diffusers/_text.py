"""What a pipeline's `encode_prompt` returned, kept so that each text is encoded once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


class _Parked:
    """A tensor that waits in the host's memory."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.values, self.device = tensor.cpu(), tensor.device

    def __len__(self) -> int:
        return len(self.values) if self.values.ndim else 0


def _parked(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return _Parked(value)
    return type(value)(map(_parked, value)) if type(value) in (tuple, list) else value


class Encoded:
    """The results for a group of prompts, which were encoded together so that they are padded alike.

    `single` is the same for one prompt. What is longer here than there has a row for each prompt.
    """

    def __init__(self, size: int, single: "Encoded | None" = None) -> None:
        self._size, self._single = size, single or self
        self._results: list[Any] = []

    def recorder(self, encode: Callable[..., Any]) -> Callable[..., Any]:
        def record(*arguments: Any, **options: Any) -> Any:
            result = encode(*arguments, **options)
            self._results.append(_parked(result))
            return result

        return record

    def player(self, rows: Sequence[int]) -> Callable[..., Any]:
        """Stands in for `encode_prompt` in one call of the pipeline, on these of the prompts."""
        pairs = zip(self._results, self._single._results, strict=True)
        return lambda *arguments, **options: self._rows(*next(pairs), rows)

    def _rows(self, value: Any, single: Any, rows: Sequence[int]) -> Any:
        if not isinstance(value, _Parked | tuple | list):
            return value
        picked: Sequence[int] = range(len(value))
        if single is None or len(single) != len(value):
            # With guidance, some pipelines put the negative prompts' rows before the others.
            picked = [first + row for first in range(0, len(value), self._size) for row in rows]
        elif not isinstance(value, _Parked):
            return type(value)(self._rows(*pair, rows) for pair in zip(value, single, strict=True))
        if isinstance(value, _Parked):
            return (value.values[list(picked)] if len(value) else value.values).to(value.device)
        return [self._rows(value[k], value[k], rows) for k in picked]
