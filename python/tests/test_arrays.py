"""What may be passed as an array, and what is copied."""

import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import torch
from PIL import Image

import chardiff

X = np.random.default_rng(0).integers(0, 9, (40, 6))
U = np.random.default_rng(1).normal(size=(7, 6)) / 4


def read_only(x):
    x.setflags(write=False)
    return x


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


FORMS = {
    "float32": X.astype(np.float32),
    "float64": X.astype(np.float64),
    "float16": X.astype(np.float16),
    "longdouble": X.astype(np.longdouble),
    "uint16": X.astype(np.uint16),
    "bfloat16 array": X.astype(ml_dtypes.bfloat16),
    "int64": X,
    "big-endian": X.astype(">f4"),
    "fortran": np.asfortranarray(X, np.float32),
    "strided": np.repeat(X.astype(np.float32), 2, axis=1)[:, ::2],
    "reversed": X.astype(np.float64)[::-1],
    "read-only": read_only(X.astype(np.float32)),
    "unaligned": unaligned(X.astype(np.float64)),
    "images": X.reshape(40, 1, 2, 3),
    "list": X.tolist(),
    "tensor": torch.tensor(X, dtype=torch.float32),
    "bfloat16": torch.tensor(X, dtype=torch.bfloat16),
    "transposed tensor": torch.tensor(X.T.copy(), dtype=torch.float64).T,
    "tensor with grad": torch.tensor(X, dtype=torch.float32, requires_grad=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_definition(form):
    values = chardiff.ecf(FORMS[form], U)
    assert values.dtype == np.complex128
    np.testing.assert_allclose(values, np.exp(1j * X @ U.T).mean(0), atol=1e-5, strict=True)


def test_float64_and_large_integers_keep_their_digits():
    x = np.array([[2**24 + 1]])
    for form in (x, x.astype(np.float64), x.astype(np.int32), x.tolist()):
        np.testing.assert_allclose(chardiff.ecf(form, [[1]]), np.exp(1j * x[0]), atol=1e-7)


PIXELS = np.random.default_rng(2).integers(0, 256, (64, 3, 6, 7), np.uint8)


def test_uint8_is_pixels_in_every_measure():
    scaled = PIXELS / 127.5 - 1
    assert chardiff.sliced_wasserstein(PIXELS, scaled) < 1e-6
    assert chardiff.frechet_distance(scaled, PIXELS) < 1e-4
    u = np.ones((1, 126)) / 10
    np.testing.assert_allclose(chardiff.ecf(PIXELS, u), chardiff.ecf(scaled, u), atol=1e-5)


@pytest.mark.parametrize(
    "form",
    [
        list(PIXELS),
        np.split(PIXELS, 8),
        [torch.tensor(part) for part in np.split(PIXELS, [30, 60])],
        [
            Image.fromarray(image.transpose(1, 2, 0)).convert("RGBA" if i % 2 else "RGB")
            for i, image in enumerate(PIXELS)
        ],
    ],
)
def test_a_list_is_the_samples_in_it(form, tmp_path):
    chardiff.sketch(form).save(tmp_path / "list")
    chardiff.sketch(PIXELS).save(tmp_path / "array")
    assert (tmp_path / "list").read_bytes() == (tmp_path / "array").read_bytes()


def test_channels_last_latents_are_refused_with_the_transpose():
    sketch = chardiff.sketch(np.random.default_rng(0).normal(size=(64, 6, 7, 16)))
    with pytest.raises(chardiff.Error, match=r"transpose\(0, 3, 1, 2\)"):
        chardiff.calibrate(chardiff.Model(lambda x, level: x, (16, 6, 7)), sketch, steps=2)


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_contiguous_floats_are_not_copied(dtype, wrap):
    x = np.ones((100_000, 6), dtype)
    assert peak_bytes(lambda: chardiff.ecf(wrap(x), U)) < x.nbytes / 20
    assert peak_bytes(lambda: chardiff.ecf(wrap(x)[::2], U)) > x.nbytes / 4


@pytest.mark.parametrize(
    ("x", "u", "message"),
    [
        (X + 1j, U, "x must be real"),
        (X.astype(str), U, "x must be an array of numbers"),
        (None, U, "got NoneType"),
        ([[1, 2], [3]], U, "x is not a rectangular array"),
        (np.ma.masked_equal(X, 0), U, "masked"),
        (X[0], U, r"x must have shape \(N, d\)"),
        (X, U[:, :5], r"u has shape \(7, 5\), expected \(7, 6\)"),
        (X.reshape(40, 2, 3), U.reshape(7, 3, 2), r"expected \(7, 2, 3\)"),
        (X[:0], U, "no samples"),
        (X[:, :0], U[:, :0], "frequenc"),
        (X, U[:0], "frequenc"),
        (np.where(X == 0, np.nan, X), U, "not finite|nan"),
    ],
)
def test_bad_arrays_are_refused_by_name(x, u, message):
    with pytest.raises(ValueError, match=message) as caught:
        chardiff.ecf(x, u)
    assert caught.type is chardiff.Error


@pytest.mark.parametrize("form", ["int64", "read-only", "list", "tensor with grad"])
def test_a_state_that_cannot_be_changed_is_refused(form):
    stepper = chardiff.Stepper("ddim", chardiff.Grid(chardiff.Schedule.discrete(), 2))
    with pytest.raises(chardiff.Error, match="changed in place"):
        stepper.prepare(FORMS[form])
