"""Trains a small diffusion policy, fits and exports short runs, and steers a robot round an obstacle."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import nn

import chardiff

RADIUS, STRIDE, HORIZON, TICKS = 0.4, 0.1, 8, 4
Policy = Callable[[torch.Tensor, torch.Tensor], Any]  # From noise and observations to the next moves.


def tasks(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Starts below the obstacle, which is at the origin, and goals above it."""
    start, goal = 0.3 * (torch.rand(2, count, 2) - 0.5)
    return start - torch.tensor([0, 1]), goal + torch.tensor([0, 1])


def demonstrations(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Observations, and the moves that followed each. The expert passes on either side, at random."""
    (position, goal), observations, moves = tasks(count), [], []
    waypoint = torch.randn(count, 1).sign() * torch.tensor([0.6, 0]) + torch.tensor([0, 0.1])
    for _ in range(HORIZON * TICKS):
        way = torch.where(position[:, 1:] < 0, waypoint, goal) - position
        observations.append(torch.cat([position, goal], 1))
        moves.append(way / way.norm(dim=1, keepdim=True).clamp(min=STRIDE) + 0.1 * torch.randn(count, 2))
        position = position + STRIDE * moves[-1]
    chunks = torch.stack(moves).unfold(0, HORIZON, 1).flatten(0, 1)
    return torch.cat(observations)[: len(chunks)], chunks


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        hidden = [layer for _ in range(2) for layer in (nn.Linear(128, 128), nn.SiLU())]
        self.layers = nn.Sequential(
            nn.Linear(2 * HORIZON + 5, 128), nn.SiLU(), *hidden, nn.Linear(128, 2 * HORIZON)
        )

    def forward(self, x: torch.Tensor, sigma: torch.Tensor, observations: torch.Tensor) -> Any:
        return self.layers(torch.cat([x.flatten(1), 4 * sigma - 2, 3 * observations], 1)).reshape(x.shape)


torch.manual_seed(0)
(seen, chunks), network = demonstrations(2000), Network()
optimiser = torch.optim.Adam(network.parameters())
rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, 3000)
for rows in torch.randint(len(seen), (3000, 256)):
    clean, noise, sigma = chunks[rows], torch.randn(256, 2, HORIZON), torch.rand(256, 1)
    optimiser.zero_grad()
    (
        network(clean.lerp(noise, sigma[..., None]), sigma, seen[rows]) - noise + clean
    ).square().mean().backward()
    optimiser.step()
    rates.step()
network.eval().requires_grad_(False)


def predict(x: torch.Tensor, level: chardiff.Level, observations: torch.Tensor) -> Any:
    return network(x, torch.full_like(observations[:, :1], level.time), observations)


model = chardiff.Model(
    predict, (2, HORIZON), predicts="flow", schedule=chardiff.Schedule.flow(), device="cpu"
)
varied = seen[torch.randperm(len(seen))[:4096]]
fits = {steps: chardiff.calibrate(model, steps=steps, conditions=varied, count=2048) for steps in (2, 3)}


def exported(calibration: chardiff.Calibration) -> Policy:
    policy, example = chardiff.to_torch(model, calibration), (torch.randn(2, 2, HORIZON), seen[:2])
    batch = torch.export.Dim("batch")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "policy.onnx")
        torch.onnx.export(policy, example, path, dynamic_shapes=[{0: batch}] * 2, verbose=False)
        session = onnxruntime.InferenceSession(path)
    return lambda noise, rows: session.run(None, {"noise": noise.numpy(), "conditions": rows.numpy()})[0]


def sampled(**options: Any) -> Policy:
    return lambda noise, rows: chardiff.sample(model, start=noise, conditions=rows, **options)


def success(policy: Policy) -> float:
    """The share of 2,000 robots that reach their goal untouched. Each policy gets the same noise."""
    torch.manual_seed(1)
    (position, goal), clear = tasks(2000), torch.ones(2000, dtype=torch.bool)
    for _ in range(TICKS):
        moves = torch.as_tensor(policy(torch.randn(2000, 2, HORIZON), torch.cat([position, goal], 1)))
        path = position[..., None] + STRIDE * moves.cumsum(2)
        position, clear = path[..., -1], clear & (path.norm(dim=1) > RADIUS).all(1)
    return float((clear & ((position - goal).norm(dim=1) < 0.15)).float().mean())


def latency(policy: Policy) -> float:
    """The median milliseconds of one robot's tick."""
    times = []
    for noise, rows in zip(torch.randn(200, 1, 2, HORIZON), varied[:200, None], strict=True):
        began = time.perf_counter()
        policy(noise, rows)
        times.append(time.perf_counter() - began)
    return 1000 * float(np.median(times))


policies = {
    "UniPC, 20 steps": sampled(steps=20),
    "Euler, 10 steps": sampled(steps=10, solver="euler", grid="trailing"),
}
for steps, calibration in fits.items():
    policies[f"Euler, {steps} steps"] = sampled(steps=steps, solver="euler", grid="trailing")
    policies[f"UniPC, {steps} steps"] = sampled(steps=steps)
    policies[f"Fitted, {steps} steps"] = sampled(calibration=calibration)
policies["Fitted, 3 steps, in ONNX Runtime"] = exported(fits[3])
rates_of_success = {name: success(policy) for name, policy in policies.items()}
for name, policy in policies.items():
    print(f"{name}: {rates_of_success[name]:.1%} succeed, {latency(policy):.2f} ms a tick")
