"""Data as people keep it, against the libraries that wrote it."""

import itertools
import json
import zipfile

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from PIL import Image, ImageOps
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import chardiff
from chardiff._data import channels_first, gathered

PIXELS = np.random.default_rng(0).integers(0, 256, (70, 3, 6, 9), np.uint8)
LAST = np.ascontiguousarray(PIXELS.transpose(0, 2, 3, 1))
VALUES = PIXELS / 127.5 - 1
LABELS = np.arange(70)


def read(data):
    return channels_first(gathered(data, "the data"))


def assert_values(data, expected=VALUES, atol=1e-6):
    np.testing.assert_allclose(read(data), expected, atol=atol)


def save_images(folder, suffix=".png", convert=lambda image: image, **options):
    for index, image in enumerate(LAST):
        path = folder / f"class {index // 40}" / f"{index:03}{suffix}"
        path.parent.mkdir(exist_ok=True)
        convert(Image.fromarray(image)).save(path, **options)
    return sorted(folder.glob("*/*"))


def by_pillow(paths, mode):
    return np.stack([np.atleast_3d(Image.open(path).convert(mode)) for path in paths]).transpose(0, 3, 1, 2)


@pytest.mark.parametrize(
    ("mode", "seen"), [("RGB", "RGB"), ("RGBA", "RGB"), ("P", "RGB"), ("L", "L"), ("LA", "L"), ("1", "L")]
)
def test_png_is_read_as_pillow_reads_it(tmp_path, mode, seen):
    paths = save_images(tmp_path, convert=lambda image: image.convert(mode))
    (tmp_path / "labels.txt").write_text("stray")
    assert_values(tmp_path, by_pillow(paths, seen) / 127.5 - 1)


@pytest.mark.parametrize("options", [{}, {"progressive": True}])
def test_jpeg_is_read_as_pillow_reads_it(tmp_path, options):
    paths = save_images(tmp_path, ".JPEG", subsampling=0, **options)
    Image.open(paths[3]).convert("L").save(paths[3])
    assert_values(tmp_path, by_pillow(paths, "RGB") / 127.5 - 1, atol=3.1 / 127.5)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_a_bad_image_is_named(tmp_path, suffix):
    path = save_images(tmp_path, suffix)[50]
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(chardiff.Error, match=f"050{suffix} cannot be read as an image"):
        chardiff.sketch(tmp_path)
    Image.new("RGB", (5, 6)).save(path)
    with pytest.raises(chardiff.Error, match=f"050{suffix} is 5 x 6 pixels, but .*000{suffix} is 9 x 6"):
        chardiff.sketch(tmp_path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    path = tmp_path / "data.npz"
    save(path, LAST, LABELS, names=np.array(["shirt", "bag"]), version=2)
    assert_values(path)
    save(path, train=np.asfortranarray(VALUES), test=VALUES[:5])
    with pytest.raises(chardiff.Error, match="among train, test; name one as FILE:train"):
        read(path)
    assert_values(f"{path}:train")
    damaged = bytearray(path.read_bytes())
    damaged[5000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(chardiff.Error, match="corrupt"):
        read(f"{path}:train")


@pytest.mark.parametrize("dtype", [torch.float64, torch.float16, torch.bfloat16])
def test_safetensors(tmp_path, dtype):
    latents = torch.tensor(VALUES).to(dtype)
    safetensors.torch.save_file(
        {"labels": torch.tensor(LABELS), "latents": latents}, tmp_path / "a.safetensors"
    )
    assert_values(tmp_path / "a.safetensors", latents.double().numpy())


def test_every_common_format_is_read_and_no_other_image_is_skipped(tmp_path):
    formats = [
        ("png", {}),
        ("webp", {"lossless": True}),
        ("BMP", {}),
        ("tiff", {"compression": "tiff_lzw"}),
        ("ppm", {}),
    ]
    for index, image in enumerate(LAST):
        suffix, options = formats[index % len(formats)]
        Image.fromarray(image).save(tmp_path / f"{index:03} [é].{suffix}", **options)
    (tmp_path / "001 [é].webp").rename(tmp_path / "001.jpg")
    (tmp_path / "005 [é].png").rename(tmp_path / "005")
    (tmp_path / "notes").write_text("BMW cars\nP6 too")
    assert_values(tmp_path)
    Image.fromarray(LAST[0]).save(tmp_path / "z.jfif", "JPEG")
    assert len(read(tmp_path)) == 71
    (tmp_path / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    with pytest.raises(chardiff.Error, match=r"phone.HEIC cannot be read as an image: it is no PNG"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "webp", "bmp", "tiff", "gif"])
def test_grey_pictures_have_one_channel_however_they_were_saved(tmp_path, suffix):
    Image.fromarray(PIXELS[0, 0]).convert("RGB").save(tmp_path / f"a.{suffix}", lossless=True)
    assert_values(tmp_path, VALUES[:1, :1])


def test_sixteen_bits_are_kept(tmp_path):
    deep = np.arange(54, dtype=np.uint16).reshape(6, 9) * 1201
    Image.fromarray(deep).save(tmp_path / "a.png")
    assert_values(tmp_path, deep[None, None] / 32767.5 - 1)


@pytest.mark.parametrize("suffix", ["jpg", "tiff", "webp", "png"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_an_image_is_turned_as_a_viewer_turns_it(tmp_path, suffix, turn):
    exif, path = Image.Exif(), tmp_path / f"a.{suffix}"
    exif[0x0112] = turn
    Image.fromarray(LAST[0]).save(path, exif=exif, subsampling=0, lossless=True)
    shown = np.asarray(ImageOps.exif_transpose(Image.open(path))).transpose(2, 0, 1)[None] / 127.5 - 1
    for data in (tmp_path, [Image.open(path)]):
        assert_values(data, shown, atol=3.1 / 127.5)


@pytest.mark.parametrize("suffix", ["png", "webp", "tiff"])
def test_a_transparent_ground_is_white(tmp_path, suffix):
    path, alpha = tmp_path / f"a.{suffix}", PIXELS[0, 0]
    Image.fromarray(np.dstack([0 * LAST[0], alpha])).save(path, lossless=True)
    assert_values(tmp_path, -VALUES[:1, :1], atol=1e-4)
    assert_values([Image.open(path)], -VALUES[:1, [0, 0, 0]], atol=0.01)
    Image.fromarray(np.dstack([0 * LAST[0] + 255, alpha])).save(path, lossless=True)
    with pytest.raises(chardiff.Error, match="white on a transparent ground"):
        read(tmp_path)


def test_cmyk_is_read_and_several_pages_are_refused(tmp_path):
    picture = Image.fromarray(LAST[0])
    picture.convert("CMYK").save(tmp_path / "a.tiff")
    picture.convert("CMYK").save(tmp_path / "b.jpg", quality=100)
    assert_values(tmp_path, VALUES[[0, 0]], atol=0.04)
    picture.save(tmp_path / "a.tiff", save_all=True, append_images=[picture])
    with pytest.raises(chardiff.Error, match="several frames or pages"):
        read(tmp_path)


def test_no_array_is_guessed_to_be_the_data(tmp_path):
    np.savez(tmp_path / "a.npz", images=VALUES[:, 0], masks=VALUES[:, :1])
    safetensors.numpy.save_file(
        {"images": PIXELS.astype(np.uint16), "poses": np.eye(70, 6)}, tmp_path / "a.safetensors"
    )
    for name, others in (("a.npz", "masks"), ("a.safetensors", "poses")):
        with pytest.raises(chardiff.Error, match=f"among images, {others}; name one"):
            read(tmp_path / name)
    assert_values(f"{tmp_path}/a.safetensors:images", PIXELS)
    with pytest.raises(chardiff.Error, match=r"any of \['image', 'mask'\]"):
        chardiff.sketch(iter([{"image": PIXELS[:, 0], "mask": PIXELS}]))


def test_zip64_entries_and_null_metadata(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # As for arrays over 2 GiB.
    for save in (np.savez, np.savez_compressed):
        save(tmp_path / "a.npz", labels=LABELS, images=PIXELS)
        assert_values(tmp_path / "a.npz")
    entry = {"dtype": "U8", "shape": PIXELS.shape, "data_offsets": [0, PIXELS.size]}
    header = json.dumps({"__metadata__": None, "x": entry}).encode()
    (tmp_path / "a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + PIXELS.tobytes())
    assert_values(tmp_path / "a.safetensors")


@pytest.mark.parametrize("seed", range(20))
def test_any_array_is_read_as_it_was_saved_or_is_refused_once_damaged(tmp_path, seed):
    random = np.random.default_rng(seed)
    kind = np.dtype(random.choice(["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u2", "u4", "u8", "?"]))
    x = random.integers(0, 100, random.integers(2, 5, random.integers(2, 5))).astype(kind)
    laid_out = x.astype(kind.newbyteorder(random.choice(["<", ">"])), order=random.choice(["C", "F"]))
    np.save(tmp_path / "a.npy", laid_out)
    np.savez_compressed(tmp_path / "a.npz", laid_out)
    safetensors.numpy.save_file({'é "x"': x}, tmp_path / "a.safetensors", {"note": "[{"})
    for path in tmp_path.iterdir():
        assert_values(path, x)
        whole = path.read_bytes()
        for length in random.integers(0, len(whole), 5):
            path.write_bytes(whole[:length])
            with pytest.raises(chardiff.Error, match=path.name):
                read(path)


def test_the_batch_axis_and_the_channels_are_not_guessed(tmp_path, command):
    for samples in (VALUES, LAST):
        with pytest.raises(chardiff.Error, match="one image or a batch of grey ones"):
            chardiff.sketch(iter(samples))
        assert chardiff.sketch(iter(samples), shape=samples.shape[1:]).shape == samples.shape[1:]
    assert chardiff.sketch([VALUES[:35, 0, 0], VALUES[35:, 0, 0]], shape=[9]).shape == (9,)

    model = chardiff.Model(lambda x, level: level.alpha * x, (8, 8, 3), predicts="x0")
    np.save(tmp_path / "own.npy", own := chardiff.sample(model, 512, seed=0))
    with pytest.raises(
        chardiff.Error, match="a sketch puts channels first, unless it is given the model's shape"
    ):
        chardiff.calibrate(model, chardiff.sketch(own), steps=3)
    assert chardiff.calibrate(model, chardiff.sketch(own, shape=model.shape), steps=3, count=256).shape == (
        8,
        8,
        3,
    )
    assert command("sketch", tmp_path / "own.npy", shape="8,8,3", out=tmp_path / "sketch")["shape"] == [
        8,
        8,
        3,
    ]


class Pictures(Dataset):
    def __len__(self):
        return len(LAST)

    def __getitem__(self, index):
        return Image.fromarray(LAST[index % len(LAST)]), index


class Records(IterableDataset):
    def __iter__(self):
        return ({"id": "name", "image": image, "label": torch.ones(1)} for image in torch.tensor(PIXELS))


PAIRS = TensorDataset(torch.tensor(PIXELS), torch.tensor(LABELS))
STREAMS = {
    "Dataset": lambda: PAIRS,
    "Dataset of PIL images": Pictures,
    "IterableDataset of dicts": Records,
    "DataLoader": lambda: DataLoader(PAIRS, batch_size=16),
    "DataLoader of one": lambda: DataLoader(PAIRS),
    "DataLoader without batches": lambda: DataLoader(PAIRS, batch_size=None),
    "DataLoader of dicts": lambda: DataLoader(Records(), batch_size=16),
    "list of a loader": lambda: list(DataLoader(PAIRS, batch_size=16)),
    "list of pairs": lambda: list(zip(PIXELS, LABELS, strict=True)),
    "generator": lambda: (LAST[k : k + 30] for k in range(0, 70, 30)),
    "channels last": lambda: LAST,
}


@pytest.mark.parametrize("form", STREAMS)
def test_streams(form):
    assert_values(STREAMS[form]())
    assert chardiff.sketch(STREAMS[form]()).shape == (3, 6, 9)


def test_a_shuffled_loader_gives_each_sample_once():
    assert chardiff.sliced_wasserstein(DataLoader(PAIRS, batch_size=16, shuffle=True), LAST) < 1e-6


def test_bad_streams():
    endless = (np.random.default_rng(seed).random((10, 4)) for seed in itertools.count())
    assert chardiff.sketch(endless, limit=95).shape == (4,)
    assert chardiff.sketch(list(zip(VALUES[:, 0, 0], VALUES[:, 1, 0], strict=True))).shape == (9,)
    with pytest.raises(chardiff.Error, match="pass one of them"):
        chardiff.sketch({"images": PIXELS})
    with pytest.raises(chardiff.Error, match="pass their folder"):
        chardiff.sketch(["a.png", "b.png"])
    with pytest.raises(chardiff.Error, match="holds no samples"):
        chardiff.sketch(iter([]))
    with pytest.raises(chardiff.Error, match=r"any of \['image', 'mask'\] could be the data"):
        chardiff.sketch(iter([{"image": PIXELS, "mask": PIXELS}]))
    with pytest.raises(chardiff.Error, match=r"item 1 is uint8 of shape \(70, 3, 6, 8\)"):
        chardiff.sketch(iter([PIXELS, PIXELS[..., 1:]]))


def test_the_command_reads_them_too(tmp_path, command):
    save_images(tmp_path)
    np.savez(tmp_path / "a.npz", LAST)
    assert command("compare", tmp_path, tmp_path / "a.npz")["sliced_w2"] < 1e-6
    assert command("sketch", tmp_path, out=tmp_path / "sketch")["shape"] == [3, 6, 9]
    with pytest.raises(AssertionError, match="would overwrite the input"):
        command("sketch", tmp_path, out=tmp_path / "class 0/../class 1/041.png")
