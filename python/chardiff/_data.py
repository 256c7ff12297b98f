"""Data sets as people keep them: files, folders, a Dataset, a DataLoader or any iterable of batches."""

import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _core
from ._arrays import Floats, Shape
from ._core import Error

MAX_VALUES = 2**31


def is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)


def gathered(data: Any, what: str, limit: int | None = None, shape: Shape | None = None) -> Floats:
    """The samples as one array. An iterable is read once, so it may be shuffled or random.

    `shape` is one sample's, if it is known, which tells samples from batches.
    """
    if is_path(data):
        rows, stored = _core.read_data(data, limit or 0, shape or ())
        return rows.reshape(len(rows), *stored)
    if isinstance(data, Mapping):
        raise Error(f"{what} holds the entries {list(data)[:8]}: pass one of them")
    if isinstance(data, list | tuple) and data and is_path(data[0]):
        raise Error(f"{what} is a list of paths: pass their folder, or the opened images")
    if not _is_stream(data):
        whole = _arrays.as_samples(data, what, axes=3 if shape is None else len(shape))
        return whole[:limit] if limit else whole
    parts, count = [], 0
    for part in _batches(data, what, shape):
        parts.append(part.copy())  # A loader may use its buffer again.
        count += len(part)
        if limit is not None and count >= limit:
            break
        if count * math.prod(part.shape[1:]) > MAX_VALUES:
            raise Error(f"{what} has over 2^31 values, too many to hold: give sketch a limit=, or a file")
    if not parts:
        raise Error(f"{what} holds no samples")
    if shape is None and not _knows_its_axes(data) and all(map(_could_be_one_image, parts)):
        raise Error(
            f"each item of {what} has shape {parts[0].shape}, which could be one image or a batch of grey "
            "ones: give sketch one sample's shape=, or yield batches of shape (N, C, H, W)"
        )
    if any(isinstance(part, _Image) for part in parts):  # Grey images among colour ones.
        channels = max(part.shape[1] for part in parts)
        parts = [part.repeat(channels // part.shape[1], 1) for part in parts]
    return _arrays.as_samples(_arrays.joined(parts, what, 0)[:limit], what)


def channels_first(x: Floats) -> Floats:
    return np.ascontiguousarray(np.moveaxis(x, 3, 1)) if _core.looks_channels_last(x.shape[1:]) else x


def pair(first: Any, second: Any, names: tuple[str, str]) -> tuple[Floats, Floats]:
    """Two sets of rows of one shape, in the wider of their precisions."""
    a, b = gathered(first, names[0]), gathered(second, names[1])
    if a.shape[1:] != b.shape[1:]:
        a, b = channels_first(a), channels_first(b)
    dtype = _arrays.precision(np.promote_types(a.dtype, b.dtype))
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    return _arrays.rows(a, names[0]), _arrays.rows_of_shape(b, a.shape[1:], names[1])


class _Image(np.ndarray[Any, Any]):
    """A batch of one PIL image."""


def _is_dataset(data: object) -> bool:
    """Whether its items are single samples."""
    torch = sys.modules.get("torch.utils.data")
    if torch is not None and isinstance(data, torch.DataLoader):
        return data.batch_sampler is None
    return hasattr(data, "__getitem__")


def _knows_its_axes(data: object) -> bool:
    torch = sys.modules.get("torch.utils.data")
    return _is_dataset(data) or (torch is not None and isinstance(data, torch.DataLoader))


def _could_be_one_image(part: NDArray[Any]) -> bool:
    return part.ndim == 3 and (len(part) <= 4 or _core.looks_channels_last(part.shape))


def _is_stream(data: Any) -> bool:
    if isinstance(data, list | tuple):  # Of labelled batches, perhaps.
        return bool(data) and isinstance(data[0], Mapping | tuple | list) and _is_labelled(data[0])
    if hasattr(data, "__array__") or isinstance(data, bytes | memoryview):
        return False
    return isinstance(data, Iterable) or hasattr(data, "__getitem__")


def _is_labelled(item: Any) -> bool:
    if isinstance(item, Mapping):
        return True
    if len(item) == 0 or _axes(item[0]) == 0:
        return False
    return isinstance(item, tuple) or len({getattr(each, "shape", ()) for each in item}) > 1


def _axes(value: Any) -> int:
    return 3 if _arrays.is_image(value) else getattr(value, "ndim", 0)


def _without_labels(item: Any, what: str, single: bool) -> Any:
    """Of a tuple the first entry, and of a dict the only one with several values for each sample."""
    if isinstance(item, Mapping):
        sides = {
            key: (3, 3) if _arrays.is_image(value) else getattr(value, "shape", ())
            for key, value in item.items()
        }
        keys = [key for key in item if math.prod(sides[key][0 if single else 1 :]) > 1] or [
            key for key in item if sides[key]
        ]
        if len(keys) != 1:
            chosen = "[item[key] for item in data]" if single else "(batch[key] for batch in loader)"
            raise Error(f"any of {keys or list(item)} could be {what}: pass {chosen}")
        return item[keys[0]]
    return item[0] if isinstance(item, tuple | list) and item and _axes(item[0]) > 0 else item


def _batches(data: Any, what: str, shape: Shape | None) -> Iterator[NDArray[Any]]:
    single = _is_dataset(data)
    indexed = not hasattr(data, "__iter__") and hasattr(data, "__len__")
    for item in (data[i] for i in range(len(data))) if indexed else data:
        if isinstance(item, list) and item and all(map(_arrays.is_image, item)):
            yield from map(_from_image, item)
        elif _arrays.is_image(item := _without_labels(item, what, single)):
            yield _from_image(item)
        else:
            array = _arrays.as_array(item, what)
            listed = isinstance(data, list | tuple) and array.ndim > 3
            alone = (single and not listed) or array.ndim < 2 or array.shape == shape
            yield array[None] if alone else array


def _from_image(image: Any) -> NDArray[Any]:
    return _arrays.from_image(image, "L" if image.mode[0] in "1L" else "RGB")[None].view(_Image)
