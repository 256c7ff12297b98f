"""Real pipelines and schedulers. Most use an exact denoiser in place of a trained UNet."""

import copy
import pickle

import diffusers
import numpy as np
import pytest
import torch
from diffusers.configuration_utils import ConfigMixin, register_to_config
from diffusers.models.unets.unet_2d import UNet2DOutput

import chardiff
import chardiff.diffusers
from chardiff.diffusers import CalibratedScheduler

CENTRE, SPREAD, SHAPE = 0.5, 0.1, (1, 2, 2)


class ExactUNet(diffusers.ModelMixin, ConfigMixin):
    """Each pixel is near -CENTRE or CENTRE, plus the prompt's first value."""

    @register_to_config
    def __init__(self, in_channels=1, sample_size=2, time_cond_proj_dim=None, variance=False):
        super().__init__()
        self.one = torch.nn.Parameter(torch.ones(()))
        self.alphas = diffusers.DDPMScheduler().alphas_cumprod.sqrt().numpy()

    def forward(self, x, timestep, encoder_hidden_states=None, **unused):
        assert x.dtype == self.one.dtype
        alpha = float(np.interp(float(timestep), range(1000), self.alphas))
        shift = 0 if encoder_hidden_states is None else encoder_hidden_states[:, :1, :1, None]
        y, variance = x.float() - alpha * shift, 1 - alpha**2 + (alpha * SPREAD) ** 2
        mode = alpha * CENTRE * torch.tanh(alpha * CENTRE * y / variance)
        noise = (1 - alpha**2) ** 0.5 * (y - mode) / variance
        return UNet2DOutput(
            (torch.cat([noise, torch.tanh(y)], 1) if self.config.variance else noise).to(x.dtype)
        )


def draw(count, seed):
    random = np.random.default_rng(seed)
    return CENTRE * random.choice([-1, 1], (count, *SHAPE)) + SPREAD * random.normal(size=(count, *SHAPE))


def error(samples, shift=0):
    return chardiff.sliced_wasserstein(samples, draw(len(samples), seed=1) + shift)


def off_share(samples):
    return float((abs(abs(samples) - CENTRE) > 3 * SPREAD).float().mean())


@pytest.fixture(scope="module")
def sketch():
    return chardiff.sketch(draw(8192, seed=0))


def latent_pipeline(unet, scheduler):
    """StableDiffusionPipeline's own loop. Its constructor would edit the scheduler's config."""
    pipeline = diffusers.StableDiffusionPipeline(
        None, None, None, unet, None, None, None, requires_safety_checker=False
    )
    pipeline.scheduler = scheduler
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def run_latent(unet, scheduler, steps, count=4096, prompts=(0.0,), guidance_scale=1, **options):
    embeds = torch.tensor(prompts).repeat(count // len(prompts))[:, None, None]
    return latent_pipeline(unet, scheduler)(
        prompt_embeds=embeds,
        negative_prompt_embeds=0 * embeds,
        guidance_scale=guidance_scale,
        num_inference_steps=steps,
        output_type="latent",
        **{"generator": torch.Generator().manual_seed(0), **options},
    ).images


def run_pixels(kind, unet, scheduler, steps, **options):
    pipeline = kind(unet, diffusers.DDIMScheduler())
    pipeline.scheduler = scheduler
    pipeline.set_progress_bar_config(disable=True)
    generator = torch.Generator().manual_seed(0)
    images = pipeline(
        batch_size=4096, generator=generator, num_inference_steps=steps, output_type="np", **options
    ).images
    return torch.from_numpy(2 * images - 1).permute(0, 3, 1, 2)


def calibrate(unet, scheduler, steps, sketch=None, **options):
    return chardiff.diffusers.calibrate(
        unet,
        scheduler,
        steps,
        sketch,
        **{"count": 4096 if sketch else 256, "batch": 4096, "progress": False, **options},
    )


SCHEDULERS = {
    "ddpm": lambda: diffusers.DDPMScheduler(),
    "ddim": lambda: diffusers.DDIMScheduler(),
    "pndm": lambda: diffusers.PNDMScheduler(skip_prk_steps=True),
    "euler": lambda: diffusers.EulerDiscreteScheduler(),
    "euler-karras": lambda: diffusers.EulerDiscreteScheduler(
        use_karras_sigmas=True, final_sigmas_type="sigma_min"
    ),
    "euler-ancestral": lambda: diffusers.EulerAncestralDiscreteScheduler(),
    "heun": lambda: diffusers.HeunDiscreteScheduler(
        beta_start=1e-4, beta_end=0.02, timestep_spacing="trailing"
    ),
    "dpm": lambda: diffusers.DPMSolverMultistepScheduler(),
    "unipc": lambda: diffusers.UniPCMultistepScheduler(),
}


@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_latent_pipeline_gives_better_samples(name, sketch):
    unet, scheduler = ExactUNet(), SCHEDULERS[name]()
    plain = run_latent(unet, scheduler, 5)
    calibrated = run_latent(unet, calibrate(unet, scheduler, 5, sketch), 5)
    assert error(calibrated) < 0.5 * error(plain)
    assert off_share(calibrated) < off_share(plain) + 0.01


@pytest.mark.parametrize("name", [*SCHEDULERS, "learned variance"])
def test_without_its_maps_the_wrapper_is_the_scheduler(name, sketch, monkeypatch):
    unet = ExactUNet(variance=name not in SCHEDULERS)
    scheduler = SCHEDULERS.get(name, lambda: diffusers.DDPMScheduler(variance_type="learned_range"))()
    wrapped = calibrate(unet, scheduler, 5, sketch, count=256, validate=False)
    monkeypatch.setattr(chardiff.Calibration, "apply", lambda *arguments: None)

    def latents(each):
        seen = []
        run_latent(
            unet,
            each,
            5,
            count=64,
            callback_on_step_end=lambda *given: seen.append(given[3]["latents"]) or {},
        )
        return torch.stack(seen)

    torch.testing.assert_close(latents(wrapped), latents(scheduler), atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize("kind", [diffusers.DDPMPipeline, diffusers.DDIMPipeline])
@pytest.mark.parametrize("choose", [False, True])
def test_a_pixel_pipeline_gives_better_samples_without_data(kind, choose):
    unet, scheduler = ExactUNet(), diffusers.DDIMScheduler()
    wrapped = calibrate(unet, scheduler, 4, choose=choose)
    assert wrapped.calibration.solver.name == "fitted"
    assert (wrapped.timesteps.tolist() == [750, 500, 250, 0]) != choose
    assert len(wrapped.timesteps) == 4
    assert error(run_pixels(kind, unet, wrapped, 4)) < 0.5 * error(run_pixels(kind, unet, scheduler, 4))


@pytest.mark.parametrize(("name", "choose"), [("unipc", False), ("euler", False), ("unipc", True)])
def test_a_pipeline_replays_a_file_as_the_library_does(name, choose, sketch, tmp_path):
    unet, scheduler = ExactUNet(), SCHEDULERS[name]()
    calibrate(unet, scheduler, 5, sketch, choose=choose).calibration.save(tmp_path / "file")
    calibration = chardiff.Calibration.load(tmp_path / "file")
    noise = torch.randn(64, *SHAPE, generator=torch.Generator().manual_seed(0))
    model = chardiff.Model(
        lambda x, level: unet(x, level.time).sample, SHAPE, device="cpu", schedule=calibration.grid.schedule
    )
    ours = run_latent(unet, CalibratedScheduler(calibration, scheduler), 5, count=64, latents=noise)
    np.testing.assert_allclose(ours, chardiff.sample(model, start=noise, calibration=calibration), atol=5e-3)


@pytest.mark.parametrize("choose", [False, True])
def test_a_network_is_called_at_whole_timesteps_only(choose):
    unet, times = ExactUNet(), set()
    scheduler = diffusers.DDIMScheduler(10, beta_end=0.9, timestep_spacing="trailing")
    unet.alphas = np.interp(range(1000), range(10), scheduler.alphas_cumprod.sqrt())
    unet.register_forward_pre_hook(lambda _, __, named: times.add(float(named["timestep"])), with_kwargs=True)
    wrapped = calibrate(unet, scheduler, 3, choose=choose)
    assert times <= set(range(10))
    assert wrapped.timesteps.dtype == torch.int64
    assert choose or wrapped.timesteps.tolist() == [9, 6, 2]


def test_prompts_and_classifier_free_guidance():
    unet, scheduler, prompts = ExactUNet(), SCHEDULERS["euler"](), (0.2, 0.4)
    wrapped = calibrate(
        unet,
        scheduler,
        5,
        inputs={"encoder_hidden_states": torch.tensor(prompts)[:, None, None]},
        unconditional={"encoder_hidden_states": torch.zeros(1, 1, 1)},
        guidance_scale=2,
    )
    long, plain, calibrated = (
        run_latent(unet, each, steps, prompts=prompts, guidance_scale=2)
        for each, steps in ((scheduler, 200), (scheduler, 5), (wrapped, 5))
    )
    assert chardiff.sliced_wasserstein(calibrated, long) < 0.5 * chardiff.sliced_wasserstein(plain, long)


def test_a_real_conditional_unet_comes_closer_to_its_long_run():
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        sample_size=2,
        in_channels=1,
        out_channels=1,
        block_out_channels=(8,),
        down_block_types=("CrossAttnDownBlock2D",),
        up_block_types=("CrossAttnUpBlock2D",),
        layers_per_block=1,
        norm_num_groups=2,
        cross_attention_dim=1,
        attention_head_dim=1,
    ).eval()
    scheduler = diffusers.EulerDiscreteScheduler(prediction_type="v_prediction")
    wrapped = calibrate(unet, scheduler, 3, inputs={"encoder_hidden_states": torch.ones(1, 1, 1)}, count=128)
    long, plain, calibrated = (
        run_latent(unet, each, steps, count=512, prompts=(1.0,))
        for each, steps in ((scheduler, 40), (scheduler, 3), (wrapped, 3))
    )
    assert chardiff.sliced_wasserstein(calibrated, long) < 0.5 * chardiff.sliced_wasserstein(plain, long)


def test_a_sketch_must_name_the_condition_of_the_inputs(sketch):
    unet, scheduler = ExactUNet(), SCHEDULERS["unipc"]()
    inputs = {"encoder_hidden_states": torch.full((1, 1, 1), 0.3)}
    with pytest.raises(chardiff.Error, match="the sketch has no condition"):
        calibrate(unet, scheduler, 5, sketch, inputs=inputs)
    named = chardiff.sketch(draw(8192, seed=0) + 0.3, condition="bright")
    wrapped = calibrate(unet, scheduler, 5, named, inputs=inputs, condition="bright")
    plain, calibrated = (run_latent(unet, each, 5, prompts=(0.3,)) for each in (scheduler, wrapped))
    assert error(calibrated, 0.3) < 0.5 * error(plain, 0.3)


DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_tensors_come_back_as_they_came(device, dtype, sketch):
    unet, scheduler = ExactUNet().to(device, dtype), SCHEDULERS["ddpm"]()
    plain = run_latent(unet, scheduler, 5)
    calibrated = run_latent(unet, calibrate(unet, scheduler, 5, sketch), 5)
    assert (calibrated.dtype, calibrated.device.type) == (dtype, device)
    assert error(calibrated) < 0.5 * error(plain)


def test_each_sample_follows_its_own_generator(sketch):
    unet = ExactUNet()
    wrapped = calibrate(unet, SCHEDULERS["euler-ancestral"](), 5, sketch)
    both, second = (
        run_latent(
            unet,
            wrapped,
            5,
            count=len(seeds),
            generator=[torch.Generator().manual_seed(seed) for seed in seeds],
        )
        for seeds in ((1, 2), (2,))
    )
    torch.testing.assert_close(both[1:], second, atol=1e-4, rtol=0)


def test_another_run_is_refused(sketch):
    unet, x = ExactUNet(), torch.zeros(1, *SHAPE)
    wrapped = calibrate(unet, diffusers.DDIMScheduler(), 5, sketch)
    for message, attempt in {
        "eta": lambda: run_pixels(diffusers.DDIMPipeline, unet, wrapped, 5, eta=0.5),
        r"expected timestep \d+, got 600": lambda: wrapped.step(x, 600, x),
        r"for the shape \(1, 2, 2\)": lambda: run_latent(unet, wrapped, 5, count=4, height=32, width=32),
        "begin at step 0, not 2": lambda: wrapped.set_begin_index(2),
        "for eta=1": lambda: run_pixels(
            diffusers.DDIMPipeline,
            unet,
            calibrate(unet, wrapped, 5, sketch, eta=1, count=256, validate=False),
            5,
        ),
        "another schedule": lambda: CalibratedScheduler(
            wrapped.calibration, diffusers.DDIMScheduler(beta_end=0.01)
        ),
        "needs both": lambda: calibrate(unet, wrapped, 5, guidance_scale=7),
    }.items():
        with pytest.raises(chardiff.Error, match=message):
            attempt()


@pytest.mark.parametrize("scale", [0, 1])
def test_a_guidance_scale_of_up_to_one_is_no_guidance(scale):
    unet, scheduler = ExactUNet(), SCHEDULERS["euler"]()
    inputs, without = ({"encoder_hidden_states": torch.full((1, 1, 1), value)} for value in (0.5, 0.0))
    named = chardiff.sketch(draw(8192, seed=0) + 0.5, condition="bright")
    wrapped = calibrate(
        unet,
        scheduler,
        4,
        named,
        inputs=inputs,
        unconditional=without,
        guidance_scale=scale,
        condition="bright",
    )
    assert run_latent(unet, wrapped, 4, prompts=(0.5,), guidance_scale=0).mean() == pytest.approx(
        0.5, abs=0.02
    )


def test_a_calibrated_pipeline_is_saved_loaded_and_copied_whole(tmp_path):
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"], "up_block_types": ["UpBlock2D"], "block_out_channels": [8]}
    unet = diffusers.UNet2DModel(2, 1, 1, layers_per_block=1, norm_num_groups=2, **blocks)
    pipeline = diffusers.DDPMPipeline(unet, diffusers.DDIMScheduler())

    def images(each):
        return each(8, torch.Generator().manual_seed(0), num_inference_steps=3, output_type="np").images

    plain = images(pipeline)
    data = chardiff.sketch(draw(1024, seed=0))
    pipeline.scheduler = calibrate(unet, pipeline.scheduler, 3, data, count=256, validate=False)
    calibrated = images(pipeline)
    assert abs(calibrated - plain).max() > 0.05
    pipeline.save_pretrained(tmp_path)
    for other in (diffusers.DDPMPipeline.from_pretrained(tmp_path), copy.deepcopy(pipeline)):
        np.testing.assert_allclose(images(other), calibrated, atol=1e-5)
    assert pickle.loads(pickle.dumps(data)).shape == SHAPE


def test_a_transformer_with_unused_variance_channels_is_calibrated():
    torch.manual_seed(0)
    dit = diffusers.DiTTransformer2DModel(
        1, 8, in_channels=1, out_channels=2, num_layers=1, sample_size=2, patch_size=1, num_embeds_ada_norm=2
    ).eval()
    labels = torch.zeros(1, dtype=torch.long)
    scheduler = calibrate(
        dit, diffusers.DDIMScheduler(clip_sample=False), 3, inputs={"class_labels": labels}, count=256
    )
    results = []
    for channels in (1, 2):  # DiTPipeline drops the second itself.
        scheduler.set_timesteps(3)
        x = torch.ones(4, *SHAPE)
        for time in scheduler.timesteps:
            output = dit(x, time.expand(4), labels.expand(4)).sample[:, :channels]
            x = scheduler.step(output, time, x).prev_sample
        results.append(x)
    assert results[0].isfinite().all()
    torch.testing.assert_close(*results)


def test_a_signal_model_has_one_axis_of_positions():
    class Signals(ExactUNet):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Conv1d(1, 1, 1)

    wrapped = calibrate(Signals(), diffusers.DDIMScheduler(), 2, count=256, validate=False)
    assert wrapped.calibration.shape == (1, 2)
