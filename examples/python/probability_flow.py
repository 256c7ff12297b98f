"""Likelihoods, the adaptive solver and Brownian noise, on a mixture whose density is known."""

import numpy as np

import chardiff

target = chardiff.Mixture([1, 3], [[-1, 0], [1, 1]], [0.02 * np.eye(2), 0.1 * np.eye(2)])
model, data = target.model(), target.draw(100)

nats = chardiff.log_likelihood(model, data)
reference = chardiff.sample(model, 1000, solver="adaptive", tolerance=1e-5, seed=0)
draft, final = (
    chardiff.sample(model, 1000, steps=n, solver="ddpm", noise="brownian", seed=0) for n in (60, 150)
)

likelihood_error = np.abs(nats - target.log_density(data)).max()
default_error = np.median(np.abs(chardiff.sample(model, 1000, seed=0) - reference))
correlation = np.corrcoef(draft[:, 0], final[:, 0])[0, 1]
print(f"The likelihood is within {likelihood_error:.3f} nats of the exact density.")
print(f"The default run ends {default_error:.4f} from the exact one.")
print(f"One seed at 60 and at 150 stochastic steps has a correlation of {correlation:.3f}.")
