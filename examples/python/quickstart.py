import numpy as np

import chardiff


def predict(x: np.ndarray, level: chardiff.Level) -> np.ndarray:
    """Your network goes here. This is the exact estimate of x0 for pixels near -0.6 or 0.6."""
    variance = level.sigma**2 + 0.09 * level.alpha**2
    tone = 0.6 * np.tanh(0.6 * level.alpha * x / variance)
    return np.asarray(tone + 0.09 * level.alpha / variance * (x - level.alpha * tone))


model = chardiff.Model(predict, shape=(3, 32, 32), predicts="x0")

# A short stochastic run loses spread. The true one is 0.67, which the guide overshoots a little here.
plain = chardiff.sample(model, 1, steps=5, solver="ddpm", seed=0)
guided = chardiff.sample(model, 1, steps=5, solver="ddpm", seed=0, guide=chardiff.Gradient())
print(f"Spread: plain {plain.std():.2f}, guided {guided.std():.2f}")

# A fitted solver ends where a long run from the same noise does.
calibration = chardiff.calibrate(model, steps=5, count=32)
long_run = chardiff.sample(model, 4, steps=200, seed=1)
short = chardiff.sample(model, 4, steps=5, seed=1)
fitted = chardiff.sample(model, 4, calibration=calibration, seed=1)
print(f"Error: plain {(short - long_run).std():.4f}, fitted {(fitted - long_run).std():.4f}")
