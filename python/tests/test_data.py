"""Data as people keep it, against the libraries that wrote it."""

import itertools

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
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
    save(path, LAST, LABELS, names=np.array(["shirt", "bag"]), one_hot=np.eye(70))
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


class Pictures(Dataset):
    def __len__(self):
        return len(LAST)

    def __getitem__(self, index):
        return Image.fromarray(LAST[index % len(LAST)]), index


class Records(IterableDataset):
    def __iter__(self):
        return ({"id": "name", "image": image, "label": torch.ones(3)} for image in torch.tensor(PIXELS))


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
