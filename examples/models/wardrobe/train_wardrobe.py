"""Trains the model in transformer/: `python3 train_wardrobe.py MINUTES`."""

import copy
import gzip
import random
import sys
import time
from pathlib import Path
from typing import Any

import torch
from diffusers import WanTransformer3DModel
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from wardrobe import COLOURS, GROUNDS, PROMPTS, SIZES, WORDS, encode, pipeline


def read(name: str, offset: int) -> torch.Tensor:
    packed = Path("/usr/share/datasets/fashion-mnist", name).read_bytes()
    return torch.frombuffer(bytearray(gzip.decompress(packed)), dtype=torch.uint8, offset=offset)


IMAGES = read("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28)
LABELS = read("train-labels-idx1-ubyte.gz", 8).long()


def draw(count: int, height: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Images in [-1, 1], and the index of each one's prompt."""
    rows, colour, ground = (torch.randint(len(each), (count,)) for each in (IMAGES, COLOURS, GROUNDS))
    side = min(height, width)
    grey = functional.interpolate(IMAGES[rows] / 255, (side, side), mode="bicubic").clamp(0, 1)
    grey = functional.pad(grey, ((width - side) // 2,) * 2 + ((height - side) // 2,) * 2)
    ink, paper = (
        torch.tensor(list(table.values()))[which][..., None, None]
        for table, which in ((COLOURS, colour), (GROUNDS, ground))
    )
    light = sum(
        functional.interpolate(torch.randn(count, 1, k, k), (height, width), mode="bicubic") * 0.16 / k
        for k in (2, 4, 8)
    )
    cover = (4 * grey).clamp(max=1)
    garment = grey * (ink + 0.07 * torch.randn(count, 3, 1, 1))
    images = cover * garment + (1 - cover) * (paper + 0.04 * torch.randn(count, 3, 1, 1) + light)
    return 2 * images.clamp(0, 1) - 1, (LABELS[rows] * len(COLOURS) + colour) * len(GROUNDS) + ground


@torch.no_grad()
def texts(pipe: Any) -> Any:
    return pipe.encode_prompt([*PROMPTS, ""], do_classifier_free_guidance=False, max_sequence_length=WORDS)[0]


def loss(net: Any, embedded: torch.Tensor, images: torch.Tensor, prompts: torch.Tensor) -> torch.Tensor:
    x, sigma = encode(images), torch.sigmoid(1.2 * torch.randn(len(images)) + 0.5)
    sigma = torch.where(torch.rand(len(x)) < 0.25, torch.rand(len(x)), sigma)
    noise, s = torch.randn_like(x), sigma.view(-1, 1, 1, 1, 1)
    given = embedded[torch.where(torch.rand(len(x)) < 0.15, -1, prompts)]
    velocity = net((1 - s) * x + s * noise, 1000 * sigma, given).sample
    return functional.mse_loss(velocity.float(), noise - x)


def main(minutes: float) -> None:
    torch.manual_seed(0)
    net = WanTransformer3DModel(
        num_attention_heads=4,
        attention_head_dim=32,
        in_channels=12,
        out_channels=12,
        text_dim=512,
        freq_dim=64,
        ffn_dim=384,
        num_layers=5,
        rope_max_seq_len=32,
    )
    embedded, average = texts(pipeline(net)), copy.deepcopy(net).requires_grad_(False)
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    inner = [p for name, p in net.named_parameters() if p.ndim == 2 and name.startswith("blocks")]
    optimisers = [
        torch.optim.Muon(inner, weight_decay=0.01, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam([p for p in net.parameters() if all(p is not q for q in inner)], betas=(0.9, 0.98)),
    ]
    began, step, mean = time.time(), 0, 1.0
    while (done := (time.time() - began) / 60 / minutes) < 1:
        step += 1
        batch = draw(32, *random.choices(SIZES, (5, 2, 2, 2, 1))[0])
        # The fused attention is slow backwards on a CPU.
        with torch.autocast("cpu", torch.bfloat16), sdpa_kernel(SDPBackend.MATH):
            value = loss(net, embedded, *batch)
        value.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = 3e-3 * min(1, step / 50) * min(1, 1.6 * (1 - done) + 0.01)
            optimiser.step()
            optimiser.zero_grad()
        for slow, fast in zip(average.parameters(), net.parameters(), strict=True):
            slow.lerp_(fast.data, max(0.005, 1 / (1 + step / 5)))
        mean += (value.item() - mean) * max(0.01, 1 / step)
        if step % 200 == 0:
            print(step, f"{done:.2f}", f"{mean:.4f}", flush=True)
    average.half().save_pretrained(Path(__file__).parent / "transformer")


if __name__ == "__main__":
    main(float(sys.argv[1]))
