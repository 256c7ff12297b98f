"""A fitted solver as one of k-diffusion's sampler functions, which is what ComfyUI and its kin call."""

import torch

import chardiff.k_diffusion


def model(x: torch.Tensor, sigma: torch.Tensor, cond: torch.Tensor) -> torch.Tensor:
    """Stands for your denoiser. It is exact where each value is near its prompt's mean, plus or minus 0.6."""
    mean, variance = cond.reshape(-1, 4, 1, 1), sigma.reshape(-1, 1, 1, 1) ** 2 + 0.09
    tone = mean + 0.6 * torch.tanh(0.6 * (x - mean) / variance)
    return tone + 0.09 / variance * (x - tone)


torch.manual_seed(0)
prompts, new_prompts = 0.3 * torch.randn(2, 32, 4)
noise, sigmas = torch.randn(32, 4, 16, 16), torch.tensor([14.6, 5.0, 1.5, 0.5, 0.1, 0.0])

calibration = chardiff.k_diffusion.calibrate(
    model, (4, 16, 16), steps=5, sigma_min=0.03, sigma_max=14.6, conditions={"cond": prompts}, count=32
)
sample_fitted = chardiff.k_diffusion.sampler(calibration)
images = sample_fitted(model, noise * sigmas[0], sigmas, extra_args={"cond": new_prompts})
print(calibration.validation)
