"""The fitted solver's kernels in PyTorch, on tables of random numbers."""

from collections.abc import Callable

import torch
from peers import Work, Wrap
from torch import Tensor
from torch.nn import functional


def run(rows: int, channels: int, side: int) -> Callable[[Wrap, int], Work]:
    """Five steps, with the same terms and watch. It is spared the start, and has its weights in full."""
    output = torch.randn(rows, channels, side, side)
    cosine, axes, coarse_axes = (torch.linalg.qr(torch.randn(n, n))[0] for n in (side, channels, 128))
    coarse = torch.randperm(output[0].numel())[:128]
    bands, gates = 0.1 * torch.randn(7, channels, side, side), 0.1 * torch.randn(3, 10)

    def turn(x: Tensor) -> Tensor:
        flat: Tensor = (axes @ (cosine @ x @ cosine.T).flatten(2)).flatten(1)
        return flat.index_copy(1, coarse, flat[:, coarse] @ coarse_axes).view_as(x)

    def step(x: Tensor, clean: Tensor, before: Tensor, old: Tensor, *older: Tensor) -> tuple[Tensor, ...]:
        noise, change, now = (x - 0.6 * clean) / 0.8, clean - before, turn(clean)
        t, moving = (clean / (clean * clean + 2.25).sqrt()).clamp(-0.9, 0.9), change**2 / (change**2 + 0.1)
        waves = [torch.ones_like(t), t]
        while len(waves) < 8:
            waves.append(2 * t * waves[-1] - waves[-2])
        waves += [moving, moving * moving]
        gated = [sum(weight * wave for weight, wave in zip(row, waves, strict=True)) for row in gates]
        changes = now - old, *older
        banded = bands[0] + bands[1] * turn(noise) + bands[2] * now
        for weight, each in zip(bands[3:], changes, strict=True):
            banded = banded + weight * each
        watched = clean, clean**2, clean**4, change**2, noise**2
        usual = torch.stack([each.mean((1, 2, 3)) for each in watched]).abs().amax(0) < 1e6
        by_pixel = usual.view(-1, 1, 1, 1) * (gated[0] + gated[1] * noise + gated[2] * change)
        return 0.8 * clean + 0.6 * noise + by_pixel + turn(banded), clean, now, *changes[:3]

    def build(wrap: Wrap, values: int) -> Work:
        kernel, parts = wrap(step), output.split(max(1, values // output[0].numel()))

        def work() -> None:
            for part in parts:
                x, *history = (part.clone() for _ in range(6))
                for _ in range(5):
                    x, *history = kernel(x, part, *history)

        return work

    return build


def patches(rows: int, channels: int, side: int) -> Callable[[Wrap, int], Work]:
    """The patch ChF distance's gradient at three scales, with the phases as convolutions."""
    ours, theirs = torch.randn(2, rows, channels, side, side)
    u = torch.randn(64, channels, 3, 3) / (9 * channels) ** 0.5

    def gradient(x: Tensor, target: Tensor) -> Tensor:
        total = torch.zeros_like(x)
        for scale in 1, 2, 4:
            a, b = (functional.conv2d(functional.avg_pool2d(each, scale), u) for each in (x, target))
            cos, sin = a.cos(), a.sin()
            real, imaginary = (gap.mean((2, 3), keepdim=True) for gap in (cos - b.cos(), sin - b.sin()))
            pull = functional.conv_transpose2d(imaginary * cos - real * sin, u)
            whole = side // scale * scale
            total[..., :whole, :whole] += functional.interpolate(pull, scale_factor=scale)
        return total

    def build(wrap: Wrap, values: int) -> Work:
        kernel, size = wrap(gradient), max(1, values // (64 * side * side))
        return lambda: [kernel(*pair) for pair in zip(ours.split(size), theirs.split(size), strict=True)]

    return build
