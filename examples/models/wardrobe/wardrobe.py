"""A small text-to-image model in diffusers' own WanPipeline: tinted Fashion-MNIST garments."""

import itertools
from pathlib import Path
from typing import Any

import torch
from diffusers import UniPCMultistepScheduler, WanPipeline, WanTransformer3DModel
from torch.nn import functional
from transformers import AutoTokenizer, T5EncoderModel

TEXT, WORDS = "google/flan-t5-small", 12
GARMENTS = "shirt", "trousers", "sweater", "dress", "coat", "sandal", "blouse", "sneaker", "bag", "boot"
COLOURS = {
    "red": (0.9, 0.15, 0.1),
    "green": (0.2, 0.75, 0.25),
    "blue": (0.15, 0.3, 0.95),
    "yellow": (0.95, 0.85, 0.15),
    "purple": (0.6, 0.2, 0.8),
    "orange": (0.95, 0.55, 0.1),
    "white": (0.95, 0.95, 0.95),
}
GROUNDS = {
    "night": (0.05, 0.05, 0.15),
    "grass": (0.15, 0.35, 0.12),
    "sand": (0.75, 0.65, 0.45),
    "sky": (0.5, 0.7, 0.9),
    "stone": (0.4, 0.4, 0.42),
}
PROMPTS = [
    f"a {colour} {garment} against {ground}"
    for garment, colour, ground in itertools.product(GARMENTS, COLOURS, GROUNDS)
]
SIZES = (32, 32), (24, 40), (40, 24), (24, 24), (40, 40)


def scheduler(shift: float = 3) -> Any:
    return UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=shift)


def pipeline(transformer: Any = None) -> Any:
    """Its text encoder is downloaded on first use."""
    folder = Path(__file__).parent / "transformer"
    made = WanPipeline(
        tokenizer=AutoTokenizer.from_pretrained(TEXT),
        text_encoder=T5EncoderModel.from_pretrained(TEXT),
        transformer=transformer or WanTransformer3DModel.from_pretrained(folder, torch_dtype=torch.float32),
        scheduler=scheduler(),
        vae=None,
    )
    made.set_progress_bar_config(disable=True)
    return made


def arguments(height: int = 32, width: int = 32) -> dict[str, Any]:
    """The call for an image of this many pixels. Wan counts 8 pixels to a latent, where this model has 2."""
    size = {"height": 4 * height, "width": 4 * width, "num_frames": 1}
    return {**size, "max_sequence_length": WORDS, "output_type": "latent"}


def encode(images: torch.Tensor) -> torch.Tensor:
    """Stands in for a VAE: each 2 x 2 block of pixels becomes 12 channels, with a spread of about 1."""
    return 2 * functional.pixel_unshuffle(images, 2)[:, :, None]


def decode(latents: torch.Tensor) -> torch.Tensor:
    """Images in [-1, 1]."""
    return functional.pixel_shuffle(latents[:, :, 0], 2) / 2
