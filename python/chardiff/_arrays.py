"""Turns what users pass into what the extension takes: contiguous float matrices, and whole numbers."""

from __future__ import annotations

import math
import operator
import os
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _core
from ._core import Error

Floats: TypeAlias = NDArray[np.floating[Any]]
Precision: TypeAlias = np.dtype[np.floating[Any]]
FilePath: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = tuple[int, ...]

FLOAT32: Precision = np.dtype(np.float32)
FLOAT64: Precision = np.dtype(np.float64)


def precision(dtype: DTypeLike) -> Precision:
    for known in (FLOAT32, FLOAT64):
        if np.dtype(dtype) == known:
            return known
    raise Error(f"dtype must be float32 or float64, got {np.dtype(dtype)}")


def engine(dtype: Precision) -> type[_core.float32]:
    """The half of the extension that computes in this precision. Both have the same names."""
    return _core.float32 if dtype == FLOAT32 else _core.float64


def whole(value: int, name: str, least: int = 0, bits: int = 62) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if not least <= number < 2**bits:
        raise Error(f"{name} must be at least {least} and below 2^{bits}, got {number}")
    return number


def whole_seed(seed: int) -> int:
    return whole(seed, "seed", bits=64)


def as_shape(shape: int | Sequence[int]) -> Shape:
    return tuple(whole(side, "each side of shape", 1) for side in np.atleast_1d(shape).tolist())


def is_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported torch, and nobody else should have to.
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def require_untraced() -> None:
    """A trace would not see what the extension does to a tensor, and would record a wrong graph."""
    if sys.modules["torch"].jit.is_tracing():
        raise Error(
            "this loop runs outside torch and cannot be traced; export chardiff.to_torch(...) instead"
        )


def as_array(value: Any, what: str) -> NDArray[Any]:
    """An array of numbers, which shares the memory of an array or a CPU tensor."""
    if is_tensor(value):
        require_untraced()
        value = value.detach().cpu().resolve_conj().resolve_neg()
        if value.is_floating_point() and value.element_size() < 4:
            value = value.float()  # NumPy has no bfloat16.
        value = value.numpy()
    if np.ma.is_masked(value):
        raise Error(f"{what} has masked entries; fill or drop them")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"{what} is not a rectangular array: {error}") from None
    if array.dtype.name == "bfloat16":  # Of ml_dtypes, as JAX and TensorFlow give.
        array = array.astype(FLOAT32)
    if array.dtype.kind not in "biufc":
        found = type(value).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise Error(f"{what} must be an array of numbers, got {found}")
    return array


def as_floats(value: ArrayLike, what: str, dtype: Precision | None = None) -> Floats:
    """A contiguous array, copied only if it must be. By default, of the float type that holds its values."""
    array = as_array(value, what)
    if array.dtype.kind == "c":
        raise Error(f"{what} must be real, got {array.dtype}")
    if dtype is None:
        dtype = FLOAT32 if np.can_cast(array.dtype, FLOAT32) else FLOAT64
    return np.require(array, dtype, ["C", "A"])


def as_samples(value: Any, what: str, dtype: Precision | None = None, axes: int = 3) -> Floats:
    """The same for samples, which may be pixels, or a list of samples, of batches or of PIL images."""
    if isinstance(value, list | tuple) and value and not isinstance(value[0], list | tuple | int | float):
        if is_image(value[0]):
            grey = all(image.mode[0] in "1L" for image in value)
            value = [from_image(image, "L" if grey else "RGB") for image in value]
        value = joined([as_array(item, what) for item in value], what, axes)
    array = as_array(value, what)
    if array.dtype != np.uint8:
        return as_floats(array, what, dtype)
    pixels = np.array(array, FLOAT32, order="C")
    _core.scale_pixels(pixels.reshape(1, -1))
    return as_floats(pixels, what, dtype)


def is_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def from_image(image: Any, mode: str) -> NDArray[Any]:
    """As a viewer shows it, and as the files of a folder are read."""
    if image.mode[0] in "IF":
        raise Error(f"an image of mode {image.mode} has no usual range; give an array on the model's scale")
    from PIL import Image, ImageOps

    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.atleast_3d(np.asarray(image.convert(mode))).transpose(2, 0, 1)


def joined(parts: list[NDArray[Any]], what: str, axes: int) -> NDArray[Any]:
    """Arrays of more axes than a sample has are batches, and so are those that differ only in length."""
    first = parts[0]
    for index, part in enumerate(parts):
        if part.shape[1:] != first.shape[1:] or (part.dtype == np.uint8) != (first.dtype == np.uint8):
            raise Error(
                f"{what} is not a rectangular array: item {index} is {part.dtype} of shape {part.shape}, "
                f"and item 0 {first.dtype} of shape {first.shape}"
            )
    batches = first.ndim > axes or (first.ndim > 1 and any(len(part) != len(first) for part in parts))
    if not batches and any(part.shape != first.shape for part in parts):
        raise Error(f"{what} is not a rectangular array: its rows have different lengths")
    return np.concatenate(parts) if batches else np.stack(parts)


def rows(array: Floats, what: str) -> Floats:
    """A view with one sample in each row."""
    if array.ndim < 2:
        raise Error(f"{what} must have shape (N, d) or (N, C, H, W), got {array.shape}")
    return array.reshape(len(array), math.prod(array.shape[1:]))


def rows_of_shape(array: Floats, shape: Shape, what: str) -> Floats:
    """The same for samples that must have this shape, or be its flattening."""
    flat = rows(array, what)
    if flat.shape[1] != math.prod(shape) or (
        array.shape[1:] != shape and not _core.admits(shape, array.shape[1:])
    ):
        cause = _core.likely_cause(array.shape[1:], shape)
        raise Error(f"{what} has shape {array.shape}, expected {(len(array), *shape)}{cause}")
    return flat
