"""The fitted solver on a real network, under classes that the fit never saw: demo.py PICTURE.png"""

import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import onnxruntime
from numpy.typing import NDArray

import chardiff

Array = NDArray[Any]
FOLDER = Path(__file__).resolve().parent.parent / "models/fashion"
SEEN, UNSEEN, NO_CLASS = [0, 1, 3, 4, 6, 7, 9], [2, 5, 8], [10]
SCHEDULE = chardiff.Schedule.flow(1000)
network = onnxruntime.InferenceSession(FOLDER / "flow.onnx")
judges = [onnxruntime.InferenceSession(FOLDER / name) for name in ("judge.onnx", "judge-texture.onnx")]


def labelled(labels: Array) -> chardiff.Model:
    def predict(x: Array, level: chardiff.Query) -> Any:
        time = np.full(len(x), level.time, np.float32)
        return network.run(None, {"sample": x, "timestep": time, "class_labels": labels[level.conditions]})[0]

    return chardiff.Model(
        predict, (1, 28, 28), predicts="flow", schedule=SCHEDULE, conditions=len(labels), batch=64
    )


def guided(classes: list[int]) -> chardiff.Model:
    return labelled(np.array(classes)).classifier_free(labelled(np.array(NO_CLASS)), 3)


def best_plain(calls: int) -> Array:
    """Of 28 pairs of solver and grid, the one that ends nearest the long run in a trial."""
    grids = [chardiff.Grid(SCHEDULE, calls, "trailing")] + [
        chardiff.Grid(SCHEDULE, calls, "karras", sigma_max=high * calls, sigma_min=low / calls)
        for high in (4, 8, 16)
        for low in (1, 2)
    ]

    def run(pair: tuple[str, chardiff.Grid], count: int) -> Array:
        return chardiff.sample(model, start=noise[:count], solver=pair[0], grid=pair[1])

    pairs = [(solver, grid) for solver in ("ddim", "unipc-2", "unipc-3", "ipndm") for grid in grids]
    return run(min(pairs, key=lambda pair: np.square(run(pair, 48) - long_run[:48]).mean()), len(noise))


print("Fitting a solver of 5 calls to a Fashion-MNIST flow model, on 7 of its 10 classes.", flush=True)
calibration = chardiff.calibrate(guided(SEEN), steps=5)
model = guided(UNSEEN)
noise = np.random.default_rng(0).standard_normal((600, 1, 28, 28), np.float32)
ours = chardiff.sample(model, start=noise, calibration=calibration)

print("Sampling the other 3, and seeking the best plain samplers.\n", flush=True)
fine = chardiff.Grid(SCHEDULE, 48, "karras", sigma_max=1000, sigma_min=0.01)
long_run = chardiff.sample(model, start=noise, solver="ipndm", grid=fine)
runs = {"Best plain, 5 calls": best_plain(5), "Fitted, 5 calls": ours, "Best plain, 10 calls": best_plain(10)}

figure, axes = plt.subplots(4, figsize=(9, 3.9), layout="constrained")
for axis, (name, x) in zip(axes, {"Long run, 48 calls": long_run, **runs}.items(), strict=True):
    axis.imshow(np.hstack(list(x[:12, 0])), cmap="gray", vmin=-1, vmax=1)
    axis.set_title(name, fontsize=10, loc="left", pad=3)
    axis.set_axis_off()
figure.savefig(sys.argv[1])

print(f"{'From the long run':22}{'square error':>14}{'FD, layout':>14}{'FD, texture':>14}")
for name, x in runs.items():
    features = [
        [judge.run(None, {"sample": each.clip(-1, 1)})[0] for each in (x, long_run)] for judge in judges
    ]
    figures = [np.square(x - long_run).mean(), *(chardiff.frechet_distance(*pair) for pair in features)]
    print(f"{name:22}" + "".join(f"{value:14.4f}" for value in figures))
print(f"\n{sys.argv[1]} shows the first samples of each, from the same noise.")
