"""Has NumPy write the numbers 0 to 23, as two samples of shape (3, 2, 2), in each form that it can."""

from pathlib import Path

import numpy as np

x = np.arange(24).reshape(2, 3, 2, 2)
forms = {
    "float16": (x.astype("<f2"), (1, 0)),
    "float64": (x.astype("<f8"), (1, 0)),
    "int64": (x.astype("<i8"), (1, 0)),
    "uint8": (x.astype("u1"), (1, 0)),
    "big-endian": (x.astype(">f4"), (1, 0)),
    "fortran": (np.asfortranarray(x.astype("<f4")), (1, 0)),
    "fortran-big-endian-float16": (np.asfortranarray(x.astype(">f2")), (1, 0)),
    "version-2": (x.astype("<f4"), (2, 0)),
    "version-3": (x.astype("<f4"), (3, 0)),
}
for name, (array, version) in forms.items():
    with Path(__file__).with_name(f"{name}.npy").open("wb") as file:
        np.lib.format.write_array(file, array, version)
