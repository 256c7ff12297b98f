"""Better 4-step samples from a diffusers pipeline. It trains a tiny UNet first, so nothing is downloaded."""

from typing import Any

import torch
from diffusers import DDIMScheduler, DDPMPipeline, UNet2DModel

import chardiff
import chardiff.diffusers


def bars(count: int) -> torch.Tensor:
    """8 x 8 images in [-1, 1], each of one soft bar, upright or level."""
    profile = torch.exp(-((torch.arange(8) - 1 - 5 * torch.rand(count, 1, 1, 1)) ** 2) / 2).expand(
        -1, 1, 8, 8
    )
    return 1.6 * torch.where(torch.rand(count, 1, 1, 1) < 0.5, profile, profile.mT) - 0.8


def train(images: torch.Tensor) -> DDPMPipeline:
    unet = UNet2DModel(
        sample_size=8,
        in_channels=1,
        out_channels=1,
        block_out_channels=(16,),
        down_block_types=("DownBlock2D",),
        up_block_types=("UpBlock2D",),
        mid_block_type=None,
        layers_per_block=1,
        norm_num_groups=4,
    )
    scheduler = DDIMScheduler(prediction_type="sample", timestep_spacing="trailing")
    optimiser = torch.optim.Adam(unet.parameters(), 5e-3)
    for batch in images.split(32):
        time = torch.randint(1000, (len(batch),))
        noisy = scheduler.add_noise(batch, torch.randn_like(batch), time)
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(unet(noisy, time).sample, batch).backward()
        optimiser.step()
    return DDPMPipeline(unet.eval(), scheduler)


torch.manual_seed(0)
images = bars(6400)
pipeline = train(images)
pipeline.set_progress_bar_config(disable=True)
stock = pipeline.scheduler


def draw(steps: int, count: int = 1000) -> Any:
    return pipeline(count, torch.Generator().manual_seed(0), steps, "np").images


plain, long = draw(4), draw(100, 64)

pipeline.scheduler = chardiff.diffusers.calibrate(pipeline, steps=4, count=64)
fitted = draw(4, 64)
print(
    f"Distance from the long run: plain {(plain[:64] - long).std():.3f}, fitted {(fitted - long).std():.3f}"
)

# So small a model is far from its data, even in a long run. With the data, calibration mends that too.
sketch = chardiff.sketch(images)
pipeline.scheduler = chardiff.diffusers.calibrate(pipeline.unet, stock, 4, sketch, count=1024)
calibrated = draw(4)

real = bars(1000) / 2 + 0.5
for name, samples in (("plain", plain), ("calibrated", calibrated)):
    precision, recall = chardiff.precision_recall(samples, real)
    print(f"{name}: sliced W2 {chardiff.sliced_wasserstein(samples, real):.4f}", end="")
    print(f", precision {precision:.2f}, recall {recall:.2f}")
