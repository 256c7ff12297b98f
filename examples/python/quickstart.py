import numpy as np

import chardiff

target = chardiff.Mixture([1, 3], [[-1, 0], [1, 1]], [0.02 * np.eye(2), 0.1 * np.eye(2)])
model, data = target.model(), target.draw(20_000)  # Or chardiff.Model(your_network, shape), and your data.
calibration = chardiff.calibrate(model, chardiff.sketch(data), steps=5, solver="ddim", grid="quadratic")
for maps in (None, calibration):
    samples = chardiff.sample(model, 20_000, steps=5, solver="ddim", calibration=maps, seed=0)
    print("calibrated" if maps else "plain", chardiff.sliced_wasserstein(samples, data))
