"""A diffusion policy in three calls: 16 x 7 actions from an observation, with a flow network."""

from typing import Any

import numpy as np

import chardiff

SHAPE = (16, 7)
PATH = np.linspace(0, 1, 16)[:, None]
SWERVE = 0.5 * np.sin(np.pi * PATH) * np.eye(7)[0]


def network(x: Any, t: float, goals: Any) -> Any:
    """Stands for your network: the velocity from noise at t = 0 to actions at t = 1.

    It is exact for actions that pass left or right of an obstacle on the way to their goal.
    """
    straight, variance = PATH * goals[:, None, :], (0.05 * t) ** 2 + (1 - t) ** 2
    side = np.tanh(t * ((x - t * straight) * SWERVE).sum((1, 2), keepdims=True) / variance)
    mean = straight + side * SWERVE
    return (mean + 0.05**2 * t / variance * (x - t * mean) - x) / (1 - t)


def predict(x: Any, level: chardiff.Level, observations: Any) -> Any:
    return -network(x, 1 - level.time, observations)  # Our time and velocity run from data to noise.


seen, unseen = np.random.default_rng(0).uniform(-1, 1, (2, 256, 7))
policy = chardiff.Model(predict, SHAPE, predicts="flow", schedule=chardiff.Schedule.flow())
calibration = chardiff.calibrate(policy, steps=3, conditions=seen)
actions = chardiff.sample(policy, conditions=unseen, calibration=calibration, seed=0)

exact = chardiff.sample(policy, conditions=unseen, solver="adaptive", tolerance=1e-5, seed=0)
runs = {"fitted, 3 calls": actions}
for steps in (3, 10):
    runs[f"Euler, {steps} calls"] = chardiff.sample(
        policy, conditions=unseen, steps=steps, solver="euler", grid="trailing", seed=0
    )
errors = {name: float(np.median((x - exact).std((1, 2)))) for name, x in runs.items()}
print(*(f"{name}: {error:.4f} from the exact actions" for name, error in errors.items()), sep="\n")
