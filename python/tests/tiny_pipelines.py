"""Real pipelines around tiny networks. With `exact`, a true denoiser answers in their conventions."""

import functools
import inspect
from typing import NamedTuple
from unittest import mock

import diffusers as d
import numpy as np
import pytest
import torch
from diffusers.models.modeling_outputs import Transformer2DModelOutput

import chardiff.diffusers

d.logging.set_verbosity_error()
LATENT = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012, "steps_offset": 1}
FLOW = {"use_flow_sigmas": True, "prediction_type": "flow_prediction", "flow_shift": 3.0}
DYNAMIC = {"use_dynamic_shifting": True}
BLOCKS = {"block_out_channels": (8,), "layers_per_block": 1, "norm_num_groups": 2}
HEADS = {"num_layers": 1, "num_attention_heads": 1, "attention_head_dim": 16}
CROSS = {"down_block_types": ["CrossAttnDownBlock2D"], "up_block_types": ["CrossAttnUpBlock2D"]}
SIZE = {"height": 64, "width": 96}
PROMPTS = ("prompt_embeds", "negative_prompt_embeds")
POOLED = (*PROMPTS, "pooled_prompt_embeds", "negative_pooled_prompt_embeds")
MASKED = (*PROMPTS, "prompt_attention_mask", "negative_prompt_attention_mask")

UNET = (
    d.UNet2DModel,
    {"sample_size": 8, "down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], **BLOCKS},
)
SD = {"sample_size": 8, "cross_attention_dim": 8, "attention_head_dim": 2, **CROSS, **BLOCKS}
XL = {
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 2,
    "projection_class_embeddings_input_dim": 20,
}


class Kind(NamedTuple):
    pipeline: str
    network: tuple
    scheduler: object
    rows: tuple = ()  # The arguments that have a row for each prompt.
    arguments: dict = {}  # noqa: RUF012
    time: object = lambda time: time  # The scheduler's timestep, given the network's.
    sign: int = 1  # Of the network's output.


KINDS = {
    "DDPM": Kind("DDPMPipeline", UNET, d.DDPMScheduler(clip_sample=False)),
    "DDIM": Kind("DDIMPipeline", UNET, d.DDIMScheduler(clip_sample=False)),
    "Stable Diffusion": Kind(
        "StableDiffusionPipeline",
        (d.UNet2DConditionModel, SD),
        d.PNDMScheduler(skip_prk_steps=True, **LATENT),
        PROMPTS,
        {"guidance_scale": 3.0, **SIZE},
    ),
    "SDXL": Kind(
        "StableDiffusionXLPipeline",
        (d.UNet2DConditionModel, SD | XL),
        d.EulerDiscreteScheduler(timestep_spacing="leading", **LATENT),
        POOLED,
        {"guidance_scale": 3.0, **SIZE},
    ),
    "SD3": Kind(
        "StableDiffusion3Pipeline",
        (
            d.SD3Transformer2DModel,
            {
                "sample_size": 8,
                "in_channels": 4,
                "out_channels": 4,
                "joint_attention_dim": 8,
                "caption_projection_dim": 16,
                "pooled_projection_dim": 8,
                **HEADS,
            },
        ),
        d.FlowMatchEulerDiscreteScheduler(shift=3.0),
        POOLED,
        {"guidance_scale": 3.0, **SIZE},
    ),
    "Flux": Kind(
        "FluxPipeline",
        (
            d.FluxTransformer2DModel,
            {
                "in_channels": 16,
                "num_single_layers": 1,
                "joint_attention_dim": 8,
                "pooled_projection_dim": 8,
                "guidance_embeds": True,
                "axes_dims_rope": (4, 6, 6),
                **HEADS,
            },
        ),
        d.FlowMatchEulerDiscreteScheduler(**DYNAMIC),
        ("prompt_embeds", "pooled_prompt_embeds"),
        {"guidance_scale": 3.5, **SIZE},
        lambda time: 1000 * time,
    ),
    "Qwen-Image": Kind(
        "QwenImagePipeline",
        (
            d.QwenImageTransformer2DModel,
            {
                "in_channels": 16,
                "out_channels": 4,
                "joint_attention_dim": 8,
                "axes_dims_rope": (4, 6, 6),
                **HEADS,
            },
        ),
        d.FlowMatchEulerDiscreteScheduler(shift_terminal=0.02, **DYNAMIC),
        (*PROMPTS, "prompt_embeds_mask", "negative_prompt_embeds_mask"),
        {"true_cfg_scale": 3.0, **SIZE},
        lambda time: 1000 * time,
    ),
    "PixArt": Kind(
        "PixArtAlphaPipeline",
        (
            d.PixArtTransformer2DModel,
            {"sample_size": 8, "cross_attention_dim": 16, "caption_channels": 8, **HEADS},
        ),
        d.DPMSolverMultistepScheduler(),
        MASKED,
        {"guidance_scale": 3.0, "negative_prompt": None, "use_resolution_binning": False, **SIZE},
    ),
    "Sana": Kind(
        "SanaPipeline",
        (
            d.SanaTransformer2DModel,
            {
                "sample_size": 8,
                "in_channels": 4,
                "out_channels": 4,
                "num_cross_attention_heads": 1,
                "cross_attention_head_dim": 16,
                "cross_attention_dim": 16,
                "caption_channels": 8,
                **HEADS,
            },
        ),
        d.DPMSolverMultistepScheduler(**FLOW),
        MASKED,
        {
            "guidance_scale": 3.0,
            "negative_prompt": None,
            "use_resolution_binning": False,
            "height": 256,
            "width": 384,
        },
    ),
    "DiT": Kind(
        "DiTPipeline",
        (d.DiTTransformer2DModel, {"sample_size": 8, "out_channels": 8, **HEADS}),
        d.DDIMScheduler(clip_sample=False),
        ("class_labels",),
        {"guidance_scale": 3.0},
    ),
    "Wan": Kind(
        "WanPipeline",
        (
            d.WanTransformer3DModel,
            {"in_channels": 4, "out_channels": 4, "text_dim": 8, "freq_dim": 8, "ffn_dim": 16, **HEADS},
        ),
        d.UniPCMultistepScheduler(**FLOW),
        PROMPTS,
        {"guidance_scale": 3.0, "height": 32, "width": 48, "num_frames": 9},
    ),
    "CogVideoX": Kind(
        "CogVideoXPipeline",
        (
            d.CogVideoXTransformer3DModel,
            {
                "in_channels": 4,
                "out_channels": 4,
                "time_embed_dim": 8,
                "text_embed_dim": 8,
                "sample_height": 4,
                "sample_width": 6,
                "sample_frames": 9,
                "max_text_seq_length": 3,
                **HEADS,
            },
        ),
        d.CogVideoXDDIMScheduler(
            prediction_type="v_prediction", rescale_betas_zero_snr=True, timestep_spacing="trailing"
        ),
        PROMPTS,
        {"guidance_scale": 3.0},
    ),
    "Lumina 2": Kind(
        "Lumina2Pipeline",
        (
            d.Lumina2Transformer2DModel,
            {
                "sample_size": 8,
                "in_channels": 4,
                "hidden_size": 24,
                "num_layers": 1,
                "num_refiner_layers": 1,
                "num_attention_heads": 1,
                "num_kv_heads": 1,
                "multiple_of": 8,
                "axes_dim_rope": (8, 8, 8),
                "cap_feat_dim": 8,
            },
        ),
        d.FlowMatchEulerDiscreteScheduler(shift=6.0),
        MASKED,
        {"guidance_scale": 3.0, **SIZE},
        lambda time: 1000 * (1 - time),
        -1,
    ),
    "Playground": Kind(
        "StableDiffusionXLPipeline",
        (d.UNet2DConditionModel, SD | XL),
        d.EDMDPMSolverMultistepScheduler(),
        POOLED,
        {"guidance_scale": 3.0, **SIZE},
    ),
}


def level(scheduler, time):
    """Alpha and sigma, from the scheduler's own table."""
    if "sigma_data" in scheduler.config:
        ratio = np.exp(4 * time)
        return np.array([1, ratio]) / np.hypot(scheduler.config.sigma_data, ratio)
    if "Flow" in type(scheduler).__name__ or scheduler.config.get("use_flow_sigmas"):
        return 1 - time / 1000, time / 1000
    signal = np.interp(time, np.arange(1000), scheduler.alphas_cumprod.numpy())
    return np.sqrt(signal), np.sqrt(1 - signal)


def exact_class(kind, scheduler):
    """Each value is N(-0.6, 0.3^2) or N(0.6, 0.3^2), plus a pattern that the prompt or the label picks."""
    base = kind.network[0]
    signature = inspect.signature(base.forward)

    def forward(self, *arguments, **options):
        given = signature.bind(self, *arguments, **options).arguments
        state = list(given.values())[1]
        x, time = state.double(), kind.time(given["timestep"].double().flatten()[0].item())
        alpha, sigma = level(scheduler, time)
        key = given.get("encoder_hidden_states", given.get("class_labels", torch.ones(len(x))))
        key = key.reshape(len(x), -1)[:, :1].double() % 1000
        mean = 0.2 * torch.sin(key * torch.linspace(1, 6, x[0].numel())).reshape(x.shape)
        y, variance = x - alpha * mean, sigma**2 + 0.09 * alpha**2
        tone = 0.6 * torch.tanh(0.6 * alpha * y / variance)
        noise = sigma * (y - alpha * tone) / variance
        clean = mean + tone + 0.09 * alpha * (y - alpha * tone) / variance
        if "sigma_data" in scheduler.config:
            output = (clean - 0.25 * alpha * x) / (0.5 * sigma)
        else:
            outputs = {"epsilon": noise, "v_prediction": alpha * noise - sigma * clean}
            output = outputs.get(scheduler.config.get("prediction_type"), noise - clean)
        if self.config.out_channels == 2 * self.config.in_channels:
            output = torch.cat([output, x], 1)
        return Transformer2DModelOutput((kind.sign * output).to(state.dtype))

    # diffusers would search every layer for the precision, in each call.
    dtype = property(lambda self: next(self.parameters()).dtype)
    return type("Exact", (base,), {"forward": forward, "dtype": dtype})


def vae():
    """It keeps the size of the latents, so a pipeline that has it takes images of their size."""
    return d.AutoencoderKL(latent_channels=4, shift_factor=0.0, **BLOCKS).eval()


def make(name, exact=True, pipeline=None, **parts):
    kind = KINDS[name]
    scheduler = type(kind.scheduler).from_config(kind.scheduler.config)
    torch.manual_seed(0)
    network = (exact_class(kind, kind.scheduler) if exact else kind.network[0])(**kind.network[1]).eval()
    build = getattr(d, pipeline or kind.pipeline)
    wanted = inspect.signature(build).parameters
    parts = {
        "unet": network,
        "transformer": network,
        "scheduler": scheduler,
        "requires_safety_checker": False,
        **({"vae": vae()} if name == "DiT" else {}),
        **parts,
    }
    made = build(
        **{
            key: parts.get(key)
            for key in wanted
            if key in parts or wanted[key].default is inspect.Parameter.empty
        }
    )
    made.set_progress_bar_config(disable=True)
    return made


def conditions(name, count, seed, dtype=torch.float32):
    """The arguments of a call with this many random prompts."""
    generator = torch.Generator().manual_seed(seed)

    def rows(key):
        if key == "class_labels":
            return torch.randint(1000, (count,), generator=generator).tolist()
        if "mask" in key:
            return torch.ones(count, 3, dtype=torch.long)
        values = torch.randn((count, 8) if "pooled" in key else (count, 3, 8), generator=generator)
        return (values * ("negative" not in key)).to(dtype)

    kind = KINDS[name]
    return ({key: rows(key) for key in kind.rows} or {"batch_size": count}) | kind.arguments


def run(pipeline, scheduler, steps, **arguments):
    """The last latents, or the pixels where a pipeline gives no latents."""
    stock, pipeline.scheduler = pipeline.scheduler, scheduler
    pixels = isinstance(pipeline, d.DDPMPipeline | d.DDIMPipeline | d.DiTPipeline)
    try:
        result = pipeline(
            num_inference_steps=steps,
            generator=torch.Generator().manual_seed(1),
            output_type="np" if pixels else "latent",
            return_dict=False,
            **arguments,
        )[0]
    finally:
        pipeline.scheduler = stock
    return torch.as_tensor(result).float()


def long_run(pipeline, steps=200, **arguments):
    """By the stock scheduler, or DDIM's where that draws noise."""
    stock = pipeline.scheduler
    return run(
        pipeline,
        d.DDIMScheduler.from_config(stock.config) if type(stock) is d.DDPMScheduler else stock,
        steps,
        **arguments,
    )


def same_noise():
    """Within this, a seed gives the same noise in every precision."""
    draw = torch.randn
    return mock.patch("torch.randn", lambda *size, dtype=None, **given: draw(*size, **given).to(dtype))


def distance(x, y):
    return float((x - y).square().mean().sqrt())


def calibrate(pipeline, steps=5, **arguments):
    """The check makes half of the calls and changes no fit, so a test asks for it where it matters."""
    return chardiff.diffusers.calibrate(
        pipeline, steps=steps, **{"count": 32, "validate": False, "progress": False, **arguments}
    )


@functools.cache
def calibrated(name):
    pipeline = make(name)
    return pipeline, calibrate(pipeline, validate=True, **conditions(name, 32, seed=0))


def errors(pipeline, scheduler, steps=5, truth=None, **arguments):
    """Ours and the stock scheduler's, against the long run."""
    truth = long_run(pipeline, **arguments) if truth is None else truth
    return tuple(
        distance(run(pipeline, each, steps, **arguments), truth) for each in (scheduler, pipeline.scheduler)
    )


def count_calls(network):
    calls = []
    network.register_forward_hook(lambda *given: calls.append(1))
    return calls


def runs_as_stock(pipeline, scheduler, steps, **arguments):
    with pytest.warns(UserWarning, match="the stock scheduler makes it"):
        ours = run(pipeline, scheduler, steps, **arguments)
    torch.testing.assert_close(ours, run(pipeline, pipeline.scheduler, steps, **arguments))
