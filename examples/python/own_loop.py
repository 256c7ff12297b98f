"""A NumPy callable as the model, first in the library's loop and then in your own."""

import numpy as np
from numpy.typing import NDArray

import chardiff


def predict(x: NDArray[np.float32], level: chardiff.Level) -> NDArray[np.float32]:
    """The exact estimate of x0 for data that is -1 or 1 in each coordinate."""
    return np.tanh(level.alpha * x / level.sigma**2)


model = chardiff.Model(predict, shape=(8,), predicts="x0")
calibration = chardiff.calibrate(model, steps=3)  # No data: it learns from long runs of the model.
noise = np.random.default_rng(0).standard_normal((1000, 8), dtype=np.float32)
samples = chardiff.sample(model, start=noise, calibration=calibration)

x = noise.copy()
calibration.start(x)
stepper = chardiff.Stepper(calibration.solver, calibration.grid, predicts="x0")
while not stepper.done:
    level = stepper.prepare(x)
    if stepper.advance(x, predict(x, level)):
        calibration.apply(x, stepper.step - 1)
x *= calibration.grid.end_scale

print("largest difference between the two loops", np.abs(x - samples).max())
