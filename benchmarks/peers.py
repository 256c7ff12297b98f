"""The peers' side of each timing: the same work in chunked PyTorch, and diffusers' schedulers."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import torch
from torch import Tensor

Work = Callable[[], object]
Wrap = Callable[[Callable[..., Any]], Callable[..., Any]]


def variants(build: Callable[[Wrap, int], Work], compile_too: bool) -> Iterator[Work]:
    """Eager at three chunk sizes, and compiled. The driver keeps the fastest."""
    for values in (1 << 16, 1 << 18, 1 << 20):
        yield build(lambda kernel: kernel, values)
    if compile_too:
        torch.compiler.reset()
        yield build(lambda kernel: torch.compile(kernel, dynamic=False), 1 << 20)


def dense(
    gradient: bool, dtype: torch.dtype, rows: int, dimension: int, count: int
) -> Callable[[Wrap, int], Work]:
    x = torch.randn(rows, dimension, dtype=dtype)
    u = torch.randn(dimension, count, dtype=dtype) / dimension**0.5

    def sums(part: Tensor) -> Tensor:
        phases = part @ u
        return torch.stack([phases.cos().sum(0), phases.sin().sum(0)])

    def pull(part: Tensor, residual: Tensor) -> Tensor:
        phases = part @ u
        result: torch.Tensor = (residual[1] * phases.cos() - residual[0] * phases.sin()) @ u.T
        return result

    def build(wrap: Wrap, values: int) -> Work:
        first, second, parts = wrap(sums), wrap(pull), x.split(values // count)

        def work() -> object:
            residual = sum(first(part) for part in parts) / rows
            return torch.cat([second(part, residual) for part in parts]) if gradient else residual

        return work

    return build


def waves(angle: Tensor, count: int) -> Iterator[tuple[Tensor, Tensor]]:
    """exp(i k angle) for k = 1 to count, by complex multiplication."""
    c, s = first_c, first_s = angle.cos(), angle.sin()
    for _ in range(count):
        yield c, s
        c, s = c * first_c - s * first_s, c * first_s + s * first_c


def sliced(kind: str, dtype: torch.dtype, rows: int, dimension: int) -> Callable[[Wrap, int], Work]:
    """The passes over the data. The peer is spared the small solve for each slice that ends a fit."""
    slices = min(dimension, 64)
    x = torch.randn(rows, dimension, dtype=dtype)
    axes = torch.linalg.qr(torch.randn(dimension, slices, dtype=dtype))[0]
    c = 1e-6 * torch.randn(16, slices, dtype=dtype)
    once = kind == "fit" and dimension > slices  # Like ours, such a fit projects once for both passes.

    def centred(part: Tensor) -> Tensor:
        return (part if once else part @ axes) - c[0]

    def moments(part: Tensor) -> Tensor:
        z = centred(part)
        return torch.stack([z.sum(0), (z * z).sum(0)])

    def sketch(part: Tensor) -> Tensor:
        z = centred(part) * (1 + c[1])
        return torch.stack([term.sum(0) for pair in waves(z / 15, 63) for term in pair])

    def fit(part: Tensor) -> Tensor:
        z = centred(part) * (1 + c[1])
        terms = [term for pair in waves(0.7 * z, 12) for term in pair]
        return torch.stack(
            [t.sum(0) for t in (*terms, *(p * t for p in (z, z * z) for t in (z * z, *terms[:12])))]
        )

    def replay(part: Tensor) -> Tensor:
        t = centred(part)
        move = c[2] + c[3] * t
        for k, (cos, sin) in enumerate(waves(t * (1 + c[1]), 6)):
            move = move + c[4 + 2 * k] * cos + c[5 + 2 * k] * sin
        return part.addmm_(move, axes.T)

    def build(wrap: Wrap, values: int) -> Work:
        kernels = {"sketch": [moments, sketch], "fit": [moments, fit], "replay": [replay]}[kind]
        passes = [wrap(kernel) for kernel in kernels]

        def work() -> object:
            parts = (x @ axes if once else x).split(values // slices)
            return [[kernel(part) for part in parts] for kernel in passes]

        return work

    return build


def step(solver: str, dtype: torch.dtype, rows: int, dimension: int) -> Work:
    scheduler: Any = {
        "ddpm": lambda: diffusers.DDPMScheduler(clip_sample=False),
        "dpmpp-2m-sde": lambda: diffusers.DPMSolverMultistepScheduler(algorithm_type="sde-dpmsolver++"),
        "unipc-2": diffusers.UniPCMultistepScheduler,
    }[solver]()
    shape = (rows, 3, 32, 32) if dimension == 3072 else (rows, 4, 64, 64)
    x, output = torch.randn(shape, dtype=dtype), torch.randn(shape, dtype=dtype)
    times: list[Tensor] = []

    def work() -> object:
        if not times:
            scheduler.set_timesteps(500)
            times.extend(scheduler.timesteps.flip(0))
        return scheduler.step(output, times.pop(), x)

    return work


def score(kind: str, dtype: torch.dtype, rows: int, dimension: int) -> list[Work]:
    """The usual formulas, with NumPy's sort too where that is faster."""
    a, b = torch.randn(2, rows, dimension, dtype=dtype)

    def wasserstein(sort: Callable[[Tensor], Any]) -> Work:
        def work() -> object:
            directions = torch.nn.functional.normalize(torch.randn(128, dimension, dtype=dtype))
            return ((sort(directions @ a.T) - sort(directions @ b.T)) ** 2).mean() ** 0.5

        return work

    def frechet() -> object:
        first, second = a.double().T.cov(), b.double().T.cov()
        root = torch.linalg.cholesky(first)
        shared = torch.linalg.eigvalsh(root.T @ second @ root).sqrt().sum()
        return (a.mean(0) - b.mean(0)).square().sum() + first.trace() + second.trace() - 2 * shared

    def covered(points: Tensor, by: Tensor) -> Tensor:
        radii = torch.cat([torch.cdist(part, by).topk(4, largest=False)[0][:, 3] for part in by.split(256)])
        return torch.cat([(torch.cdist(part, by) <= radii).any(1) for part in points.split(256)]).sum()

    works: dict[str, list[Work]] = {
        "wasserstein": [wasserstein(lambda y: y.sort()[0]), wasserstein(lambda y: np.sort(y.numpy()))],
        "frechet": [frechet],
        "precision": [lambda: (covered(a, b), covered(b, a))],
    }
    return works.get(kind, [])


def mixture_run(dtype: torch.dtype, rows: int, path: Path) -> Callable[[Wrap, int], Work]:
    """Ten steps of diffusers' DDPM on a mixture's exact denoiser, which computes in double as ours does."""
    parts = {
        key: torch.tensor(value, dtype=torch.float64)
        for key, value in json.loads(path.read_text()).items()
        if key in ("weights", "means", "covariances")
    }
    means = parts["means"][:, None]
    variances, axes = torch.linalg.eigh(parts["covariances"])
    scheduler: Any = diffusers.DDPMScheduler(clip_sample=False, prediction_type="sample")
    scheduler.set_timesteps(10)

    def denoise(x: Tensor, signal: Tensor) -> Tensor:
        spread = (signal * variances + 1 - signal)[:, None]
        y = (x.double() - signal.sqrt() * means) @ axes
        odds = parts["weights"].log()[:, None] - ((y * y / spread).sum(2) + spread.log().sum(2)) / 2
        each = means + (y * (signal.sqrt() * variances[:, None] / spread)) @ axes.mT
        clean: Tensor = (odds.softmax(0)[..., None] * each).sum(0).to(dtype)
        return clean

    def build(wrap: Wrap, values: int) -> Work:
        model = wrap(denoise)

        def work() -> object:
            x = torch.randn(rows, means.shape[2], dtype=dtype)
            for time in scheduler.timesteps:
                signal = scheduler.alphas_cumprod[time].double()
                clean = torch.cat([model(part, signal) for part in x.split(values // 256)])
                x = scheduler.step(clean, time, x).prev_sample
            return x

        return work

    return build
