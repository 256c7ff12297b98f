"""What sketches and calibrations share: a file format, pickling, and use in either precision."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ._arrays import FilePath, Precision, precision


class Savable(Protocol):
    def save(self, path: FilePath, /) -> None: ...


Native = TypeVar("Native", bound=Savable)
Kind = TypeVar("Kind", bound="Stored[Any]")


@contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, "stored.safetensors")


class Stored(Generic[Native]):
    def __init__(self, native: Native, dtype: Precision) -> None:
        self._native = native
        self._versions = {dtype: native}

    @classmethod
    def load(cls: type[Kind], path: FilePath, dtype: DTypeLike = np.float32) -> Kind:
        """Reads a file of either precision into this one."""
        dtype = precision(dtype)
        return cls(cls._read(path, dtype), dtype)

    @staticmethod
    def _read(path: FilePath, dtype: Precision) -> Native:
        raise NotImplementedError

    def save(self, path: FilePath) -> None:
        """Writes a safetensors file that the command and the C++ library also read."""
        self._native.save(path)

    def __reduce__(self) -> tuple[Callable[[bytes, Precision], object], tuple[bytes, Precision]]:
        with _scratch_file() as path:
            self.save(path)
            return self._from_bytes, (path.read_bytes(), next(iter(self._versions)))

    @classmethod
    def _from_bytes(cls: type[Kind], data: bytes, dtype: Precision) -> Kind:
        with _scratch_file() as path:
            path.write_bytes(data)
            return cls.load(path, dtype)

    def _as(self, dtype: Precision) -> Native:
        if dtype not in self._versions:
            # The file reader is the library's one conversion between precisions.
            with _scratch_file() as path:
                self.save(path)
                self._versions[dtype] = self._read(path, dtype)
        return self._versions[dtype]
