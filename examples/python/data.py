"""Sketches the same images as people keep them, calibrates, and draws the report: data.py [REPORT.png]"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader, TensorDataset

import chardiff

pixels = 255 * np.random.default_rng(0).integers(0, 2, (1024, 8, 8, 3), np.uint8)  # Channels last.
loader = DataLoader(TensorDataset(torch.tensor(pixels), torch.zeros(1024)), batch_size=50, shuffle=True)

with tempfile.TemporaryDirectory() as folder:
    for index, image in enumerate(pixels):
        Image.fromarray(image).save(Path(folder, f"{index:04}.png"))
    np.savez(Path(folder, "all.npz"), images=pixels, labels=np.zeros(1024))
    sketches = [chardiff.sketch(data) for data in (folder, Path(folder, "all.npz"), loader, pixels)]

model = chardiff.Model(lambda x, level: np.tanh(level.alpha * x / level.sigma**2), (3, 8, 8), predicts="x0")
calibration = chardiff.calibrate(model, sketches[0], steps=3, count=512, chart=True)
print(*sketches, calibration.validation, sep="\n")
if __name__ == "__main__" and len(sys.argv) > 1:
    Path(sys.argv[1]).write_bytes(calibration.report())
