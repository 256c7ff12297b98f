"""Fills a hole in Fashion-MNIST images, with a small UNet as the prior."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import chardiff

FOLDER = Path(__file__).parents[1] / "models/fashion"
network = onnxruntime.InferenceSession(FOLDER / "unet.onnx")


def predict(x: Any, level: chardiff.Level) -> Any:
    return network.run(None, {"sample": x, "timestep": np.full(len(x), level.time, np.float32)})[0]


model = chardiff.Model(predict, (1, 28, 28), predicts="v")
images = np.load(FOLDER / "test-images.npy")[:4].reshape(-1, 1, 28, 28) / 127.5 - 1
keep = np.ones((28, 28))
keep[8:20, 8:20] = 0

mask = chardiff.Mask(model.shape, keep)
restored = chardiff.sample(
    chardiff.posterior(model, mask, mask.apply(images), noise=0.05), len(images), seed=0
)

before, after = (np.mean((x - images) ** 2) for x in (images * keep, restored))
print(f"The square error falls from {before:.3f} to {after:.3f}.")
