"""Summaries of data sets, for calibration."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from . import _arrays, _core
from ._arrays import FLOAT32, FilePath, Precision, Shape
from ._stored import Reporter, Stored

if TYPE_CHECKING:
    from ._core import _Sketch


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
    data: ArrayLike | FilePath, *, condition: str = "", seed: int = 0, progress: Reporter | None = None
) -> Sketch:
    """Sketches samples of shape (N, d) or (N, C, H, W), on the scale on which the model generates them.

    Args:
        data: An array; a list of samples, of batches or of PIL images; or the path of a .npy file, which is
            then read in parts and in float32. uint8 is taken for pixels, and mapped to [-1, 1].
        condition: What the data is conditioned on, in the words of the model's `condition`.
        progress: Told each stage and the share of it that is done.
    """
    seed = _arrays.whole_seed(seed)
    if isinstance(data, str | os.PathLike):
        return Sketch(_core.float32.sketch_file(data, condition, seed, progress), FLOAT32)
    x = _arrays.as_samples(data, "the data")
    rows, shape = _arrays.rows(x, "the data"), _core.channels_first(x.shape[1:])
    return Sketch(_arrays.engine(x.dtype).sketch_array(rows, shape, condition, seed, progress), x.dtype)
