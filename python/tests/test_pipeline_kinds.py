"""Modular pipelines, and those that edit or animate an image."""

import sys

import diffusers as d
import PIL.Image
import pytest
import torch
from diffusers.pipelines.ltx2 import LTX2TextConnectors
from tiny_pipelines import (
    BLOCKS,
    HEADS,
    KINDS,
    MASKED,
    calibrate,
    calibrated,
    conditions,
    count_calls,
    distance,
    errors,
    long_run,
    make,
)
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

import chardiff
import chardiff.k_diffusion


def modular(name, blocks):
    plain = make(name)
    pipeline = blocks.init_pipeline()
    parts = {
        key: plain.components[key] for key in ("unet", "transformer", "scheduler") if key in plain.components
    }
    pipeline.update_components(**parts, guider=d.ClassifierFreeGuidance(3.0))
    return pipeline


@pytest.mark.parametrize(("name", "blocks"), [("SDXL", d.StableDiffusionXLAutoBlocks), ("Wan", d.WanBlocks)])
def test_a_modular_pipeline_gains_and_its_guider_may_change(name, blocks):
    pipeline = modular(name, blocks().sub_blocks["denoise"])
    stock = pipeline.scheduler
    given, new = (conditions(name, count, seed) for count, seed in ((32, 0), (4, 1)))
    del given["guidance_scale"], new["guidance_scale"]
    fitted = calibrate(pipeline, **given)

    def draw(scheduler, steps):
        pipeline.scheduler = scheduler
        return pipeline(
            num_inference_steps=steps, generator=torch.Generator().manual_seed(1), output="latents", **new
        )

    for scale, share in ((3, 0.5), (9, 1)):
        pipeline.update_components(guider=d.ClassifierFreeGuidance(scale))
        truth = draw(stock, 100)
        assert distance(draw(fitted, 5), truth) < share * distance(draw(stock, 5), truth)


VIDEO_VAE = {"base_dim": 2, "z_dim": 4, "dim_mult": [1, 1, 1, 1], "num_res_blocks": 1}
VIDEO_VAE |= {"latents_mean": [0.0] * 4, "latents_std": [1.0] * 4}


def kontext():
    vae = d.AutoencoderKL(latent_channels=4, shift_factor=0.0, **BLOCKS).eval()
    own = {"height": 8, "width": 8, "max_area": 64, "_auto_resize": False}
    return make("Flux", exact=False, pipeline="FluxKontextPipeline", vae=vae), "Flux", own


def qwen(kind):
    vae = d.AutoencoderKLQwenImage(**VIDEO_VAE).eval()
    return make("Qwen-Image", exact=False, pipeline=kind, vae=vae), "Qwen-Image", {"height": 32, "width": 32}


def flux_2():
    blocks = {"down_block_types": ["DownEncoderBlock2D"], "up_block_types": ["UpDecoderBlock2D"]}
    network = d.Flux2Transformer2DModel(
        in_channels=16, num_single_layers=1, joint_attention_dim=8, axes_dims_rope=(4, 4, 4, 4), **HEADS
    )
    parts = {
        "vae": d.AutoencoderKLFlux2(latent_channels=4, **blocks, **BLOCKS).eval(),
        "transformer": network.eval(),
    }
    return (
        make("Flux", pipeline="Flux2Pipeline", **parts),
        "Flux",
        {"height": 8, "width": 8, "pooled_prompt_embeds": None},
    )


def wan():
    network = d.WanTransformer3DModel(**KINDS["Wan"].network[1] | {"in_channels": 12}).eval()
    parts = {"vae": d.AutoencoderKLWan(**VIDEO_VAE).eval(), "transformer": network}
    return (
        make("Wan", pipeline="WanImageToVideoPipeline", **parts),
        "Wan",
        {"height": 32, "width": 32, "num_frames": 5},
    )


EDITORS = {
    "FluxKontextPipeline": kontext,
    "QwenImageEditPipeline": lambda: qwen("QwenImageEditPipeline"),
    "QwenImageEditPlusPipeline": lambda: qwen("QwenImageEditPlusPipeline"),
    "Flux2Pipeline": flux_2,
    "WanImageToVideoPipeline": wan,
}


@pytest.mark.parametrize("kind", EDITORS)
def test_each_prompt_gets_one_image_which_is_encoded_once(kind, monkeypatch):
    torch.manual_seed(0)
    pipeline, name, own = EDITORS[kind]()
    if name == "Qwen-Image":  # It would enlarge each image to a million pixels.
        module = sys.modules[type(pipeline).__module__]
        sides = (32, 32, *module.calculate_dimensions(64, 1)[2:])
        monkeypatch.setattr(module, "calculate_dimensions", lambda *given: sides)

    def arguments(count, seed):
        return {
            key: value for key, value in (conditions(name, count, seed) | own).items() if value is not None
        }

    images = [PIL.Image.new("RGB", (32, 32), (60 * k, 99, 0)) for k in range(5)]
    if name == "Flux":
        monkeypatch.setattr(pipeline.image_processor, "check_image_input", lambda image: image, raising=False)
        images = [image.resize((8, 8)) for image in images]
    encoded = count_calls(pipeline.vae.quant_conv)
    scheduler = calibrate(pipeline, 2, count=8, image=images[:4], **arguments(4, 0))
    assert len(encoded) == 4
    new = arguments(1, 1) | {"image": images[4]}
    ours, stock = errors(pipeline, scheduler, 2, long_run(pipeline, 30, **new), **new)
    assert ours < stock


def test_a_prompt_is_rewritten_once():
    class Writer(torch.nn.Module):
        def generate(self, seed):
            written.append(seed)
            return seed + len(written)

    class Rewriting(d.FluxPipeline):
        def __call__(self, prompt=None, **options):
            (text,) = prompt
            return super().__call__(**conditions("Flux", 1, self.text_encoder.generate(int(text))) | options)

    pipeline, written = Rewriting(**make("Flux").components), []
    vars(pipeline)["text_encoder"] = Writer()
    Writer.device, Writer.dtype = torch.device("cpu"), torch.float32
    calibrate(pipeline, 2, count=8, prompt=list("0123"))
    assert sorted(written) == [0, 1, 2, 3]


class ExactLtx2(d.LTX2VideoTransformer3DModel):
    """Values of two tones. The video's depend on the audio, so that neither state can be left out."""

    def forward(self, hidden_states, audio_hidden_states, timestep, **others):
        sigma = timestep.flatten()[0] / 1000
        alpha, shift = 1 - sigma, 0.2 * audio_hidden_states[:, :1, :1].tanh()

        def velocity(x, mean):
            y, variance = x - alpha * mean, sigma**2 + 0.09 * alpha**2
            tone = 0.6 * torch.tanh(0.6 * alpha * y / variance)
            return (x - mean - tone - 0.09 * alpha * (y - alpha * tone) / variance) / sigma

        return velocity(hidden_states, shift), velocity(audio_hidden_states, 0)


def ltx_2():
    sides = {
        "num_attention_heads": 1,
        "attention_head_dim": 12,
        "in_channels": 4,
        "out_channels": 4,
        "cross_attention_dim": 12,
    }
    network = ExactLtx2(
        num_layers=1, caption_channels=8, **sides, **{f"audio_{key}": value for key, value in sides.items()}
    )
    text = {
        "num_attention_heads": 1,
        "attention_head_dim": 8,
        "num_layers": 1,
        "num_learnable_registers": None,
    }
    parts = {
        "transformer": network.eval(),
        "connectors": LTX2TextConnectors(
            8,
            1,
            **{
                f"{kind}_connector_{key}": value for kind in ("video", "audio") for key, value in text.items()
            },
        ).eval(),
        "audio_vae": d.AutoencoderKLLTX2Audio(
            4, ch_mult=(1,), num_res_blocks=1, latent_channels=2, mel_bins=8
        ),
        "vae": d.AutoencoderKLLTX2Video(
            latent_channels=4, block_out_channels=(8,) * 4, decoder_block_out_channels=(8,) * 3
        ),
    }
    parts["audio_vae"].latents_std.fill_(1)
    return make("Flux", pipeline="LTX2Pipeline", **parts)


def test_video_and_its_audio_are_calibrated_together():
    torch.manual_seed(0)
    pipeline, size = ltx_2(), {"height": 64, "width": 64, "num_frames": 33, "guidance_scale": 3.0}
    size |= {"stg_scale": 0, "audio_stg_scale": 0, "modality_scale": 1, "audio_modality_scale": 1}
    size |= {"guidance_rescale": 0, "audio_guidance_rescale": 0}

    def prompts(count, seed):
        return {key: value for key, value in conditions("Sana", count, seed).items() if key in MASKED} | size

    def draw(scheduler, steps):
        pipeline.scheduler, noise = scheduler, torch.Generator().manual_seed(1)
        given = prompts(2, 1) | {"width": 96, "output_type": "latent", "return_dict": False}
        return pipeline(num_inference_steps=steps, generator=noise, **given)

    stock, fitted = pipeline.scheduler, calibrate(pipeline, 5, count=8, batch=8, **prompts(8, 0))
    for truth, ours, theirs in zip(draw(stock, 60), draw(fitted, 5), draw(stock, 5), strict=True):
        assert distance(ours, truth) < 0.5 * distance(theirs, truth)


def test_a_timestep_for_each_token_is_refused_alike_in_calibration_and_after_it():
    class Unusual(d.FluxPipeline):
        def __call__(self, **options):
            x = torch.zeros(1, 24, 16)
            self.scheduler.set_timesteps(5, mu=1)
            self.scheduler.step(x, 1000, x, per_token_timesteps=x)

    with pytest.raises(chardiff.Error, match="per_token_timesteps"):
        calibrate(Unusual(**make("Flux").components), prompt=["a"])
    with pytest.raises(chardiff.Error, match="per_token_timesteps"):
        Unusual(**make("Flux").components | {"scheduler": calibrated("Flux")[1]})()


def test_a_calibration_from_a_pipeline_that_packs_its_latents_runs_on_unpacked_ones():
    pipeline, given = make("Flux"), conditions("Flux", 1, 1)
    scheduler = calibrated("Flux")[1]
    noise = torch.randn(1, 4, 8, 12, generator=torch.Generator().manual_seed(0))
    rows, columns = scheduler.calibration.shape[1:]
    noise = noise.reshape(1, 4, 2 * rows, 2 * columns)

    def pack(x):
        return pipeline._pack_latents(x, 1, 4, 2 * rows, 2 * columns)

    def unpack(x):
        return pipeline._unpack_latents(x, 2 * rows, 2 * columns, 1)

    def denoise(x, sigma):
        return x - sigma * unpack(pipeline.transformer(pack(x), given["prompt_embeds"], timestep=sigma)[0])

    ours = chardiff.k_diffusion.sampler(scheduler.calibration)(denoise, noise, torch.linspace(1, 0, 6))
    model = chardiff.Model(
        lambda x, level: pixel_unshuffle(denoise(pixel_shuffle(x, 2), torch.tensor([level.sigma])), 2),
        scheduler.calibration.shape,
        predicts="x0",
        schedule=scheduler.calibration.grid.schedule,
        device="cpu",
    )
    torch.testing.assert_close(pixel_unshuffle(noise, 2).flatten(2).mT, pack(noise))
    expected = chardiff.sample(model, start=pixel_unshuffle(noise, 2), calibration=scheduler.calibration)
    torch.testing.assert_close(pixel_unshuffle(ours, 2), torch.tensor(expected), atol=1e-3, rtol=0)
