"""What a pipeline's encoders returned, kept so that each text and each image is encoded once."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map_only


class _Parked:
    """A tensor that waits in the host's memory."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.values, self.device = tensor.detach().cpu(), tensor.device


def _parked(value: Any) -> Any:
    return tree_map_only(torch.Tensor, _Parked, value)


def replayed(results: list[Any]) -> Callable[[Any], Callable[..., Any]]:
    """For one call of a pipeline: wraps functions, which give these results in turn, and then add to them."""
    turns = itertools.count()

    def around(function: Any) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            turn = next(turns)
            if turn == len(results):
                results.append(_parked(function(*arguments, **options)))
            return tree_map_only(_Parked, lambda each: each.values.to(each.device, copy=True), results[turn])

        return call

    return around


class Encoded:
    """The results for a group of prompts, which were encoded together so that they are padded alike.

    `single` is the same for one prompt. An axis that is `size` times as long here has a row for each prompt.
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
        def picked(length: int) -> list[int]:
            # With guidance, some pipelines put the negative prompts' rows before the others.
            return [first + row for first in range(0, length, self._size) for row in rows]

        if isinstance(value, _Parked):
            tensor = value.values
            sides = single.values.shape if isinstance(single, _Parked) else (1,)
            for axis, (side, own) in enumerate(zip(tensor.shape, sides, strict=False)):
                if side != own and side == own * self._size:
                    return tensor.index_select(axis, torch.tensor(picked(side))).to(value.device)
            return tensor.to(value.device)
        if type(value) not in (tuple, list):
            return value
        if single is not None and len(single) == len(value):
            return type(value)(self._rows(*pair, rows) for pair in zip(value, single, strict=True))
        return [self._rows(value[k], value[k], rows) for k in picked(len(value))]
