"""Summaries of data sets, for calibration."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from numpy.typing import ArrayLike

from . import _arrays, _core, _data
from ._arrays import FLOAT32, FilePath, Precision, Shape
from ._progress import Reporter, reporting
from ._stored import Stored

if TYPE_CHECKING:
    from ._core import float32

    _Sketch: TypeAlias = float32.Sketch


class Sketch(Stored["_Sketch"]):
    """What calibration needs to know of a data set. Make one with `sketch` or `Sketch.load`."""

    @staticmethod
    def _read(path: FilePath, dtype: Precision) -> _Sketch:
        return _arrays.engine(dtype).load_sketch(path)

    def __repr__(self) -> str:
        return f"<Sketch of shape {self.shape}, condition {self.condition!r}>"

    @property
    def shape(self) -> Shape:
        return tuple(self._native.shape)

    @property
    def condition(self) -> str:
        return self._native.condition


def sketch(
    data: ArrayLike | FilePath | Iterable[Any],
    *,
    shape: Sequence[int] | None = None,
    condition: str = "",
    seed: int = 0,
    limit: int | None = None,
    progress: Reporter | bool | None = None,
) -> Sketch:
    """Sketches samples of shape (N, d) or (N, C, H, W), on the scale on which the model generates them.

    uint8 is taken for pixels, and mapped to [-1, 1]. Images of shape (N, H, W, C) get their channels first.

    Args:
        data: An array; a list of samples, of batches or of PIL images; a Dataset, a DataLoader or any
            iterable of batches, with or without labels; or the path of a folder of images or of a .npy, .npz
            or .safetensors file. A path is read in parts and in float32, and the rest is held in memory.
        shape: Of one sample. Give it if an iterable yields single samples, or for a channels-last model.
        condition: What the data is conditioned on, in the words of the model's `condition`.
        limit: Take only the first this many samples.
        progress: By default a bar is shown on a terminal and in a notebook. False shows none, and a callable
            is told each stage and the share of it that is done.
    """
    seed = _arrays.whole_seed(seed)
    limit = None if limit is None else _arrays.whole(limit, "limit", 1)
    sides = None if shape is None else _arrays.as_shape(shape)
    with reporting(progress) as reporter:
        if isinstance(data, str | os.PathLike) and limit is None and sides is None:
            return Sketch(_core.float32.sketch_file(data, condition, seed, reporter), FLOAT32)
        x = _data.gathered(data, "the data", limit, sides)
        x = x if x.shape[1:] == sides else _data.channels_first(x)
        sides = sides or x.shape[1:]
        rows = _arrays.rows_of_shape(x, sides, "the data")
        native = _arrays.engine(x.dtype).sketch_array(rows, sides, condition, seed, reporter)
    return Sketch(native, x.dtype)
