"""The nodes, around a stand-in for ComfyUI. benchmarks/comfyui.py runs them in the real one."""

import itertools
import json
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

import chardiff

SHAPE = (4, 8, 8)


class Cancelled(BaseException):
    pass


class Sampling:
    def __init__(self, flow):
        self.flow, self.sigma_min, self.sigma_max = flow, 0.03, 1.0 if flow else 14.6

    def alpha(self, sigma):
        return 1 - sigma if self.flow else 1

    def noise_scaling(self, sigma, noise, image):
        return sigma * noise + self.alpha(sigma) * image

    def sigmas(self, steps):
        share = torch.linspace(1, 0, steps + 1)
        return 3 * share / (1 + 2 * share) if self.flow else 14.6 * share**3


class Guider:
    """Each value lies near its prompt's mean, plus or minus 0.6."""

    def __init__(self, model):
        self.inner_model = SimpleNamespace(model_sampling=model.get_model_object("model_sampling"))

    def inner_set_conds(self, conds):
        self.conds = conds

    def set_cfg(self, cfg):
        pass

    def sample(self, noise, latent, sampler, sigmas, mask=None, **options):
        sampling = self.inner_model.model_sampling

        def wrapper(x, sigma, denoise_mask):
            sigma, kept = sigma[0], 0 if denoise_mask is None else 1 - denoise_mask
            x = x + kept * (sampling.noise_scaling(sigma, noise, latent) - x)
            alpha, mean = sampling.alpha(sigma), self.conds["positive"][0][0]
            mean = mean.reshape(4, *[1] * (x.ndim - 2))
            y, variance = x - alpha * mean, sigma**2 + 0.09 * alpha**2
            tone = 0.6 * torch.tanh(0.6 * alpha * y / variance)
            clean = mean + tone + 0.09 * alpha * (y - alpha * tone) / variance
            return clean * (1 - kept) + latent * kept

        wrapper.inner_model, wrapper.noise = self, noise
        x = sampling.noise_scaling(sigmas[0], noise, latent)
        return sampler(wrapper, x, sigmas, extra_args={"denoise_mask": mask}, callback=None, disable=True)


def encode(text):
    return [[0.4 * torch.randn(4, 1, 1, generator=torch.Generator().manual_seed(int(text))), {}]]


@pytest.fixture(scope="module", params=["flow", "sigma"])
def ui(request, root, tmp_path_factory):
    comfy, paths, folder = mock.MagicMock(), mock.MagicMock(models_dir=""), tmp_path_factory.mktemp("models")
    comfy.samplers.CFGGuider, comfy.samplers.KSAMPLER = Guider, lambda function: function
    comfy.samplers.calculate_sigmas = lambda sampling, name, steps: sampling.sigmas(steps)
    comfy.sample.fix_empty_latent_channels = lambda model, latent, *ratios: latent
    comfy.model_management.throw_exception_if_processing_interrupted = lambda: None
    shares = []
    comfy.utils.ProgressBar = lambda total: SimpleNamespace(update_absolute=shares.append)
    paths.get_save_image_path = lambda prefix, root: (folder, prefix, 1)
    paths.get_full_path_or_raise = lambda kind, name: folder / name
    parts = ("model_management", "sample", "samplers", "utils")
    modules = {"comfy": comfy, "folder_paths": paths} | {
        f"comfy.{part}": getattr(comfy, part) for part in parts
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        nodes = runpy.run_path(root / "python/chardiff_nodes/__init__.py")["NODE_CLASS_MAPPINGS"]
    sampling = Sampling(request.param == "flow")
    model = SimpleNamespace(get_model_object=lambda name: sampling)

    def calibrate(denoise=1.0):
        clip = SimpleNamespace(tokenize=str, encode_from_tokens_scheduled=encode)
        prompts, latent = "\r\n\n".join(map(str, range(32))), {"samples": torch.zeros(1, *SHAPE)}
        return nodes["ChardiffCalibrate"]().run(model, clip, encode(0), latent, prompts, 5, 1.0, denoise, 24)[
            0
        ]

    def draw(sampler, sigmas, latent=None, mask=None, shape=SHAPE):
        guider, noise = Guider(model), torch.randn(8, *shape, generator=torch.Generator().manual_seed(0))
        guider.inner_set_conds({"positive": encode(100)})
        return guider.sample(noise, 0 * noise if latent is None else latent, sampler, sigmas, mask)

    def errors(calibration, tail=slice(None), **options):
        """Ours and Euler's."""
        ours, sigmas = nodes["ChardiffSampler"]().run(calibration), sampling.sigmas(10)[tail]
        fine = sampling.sigmas(500)
        exact = draw(euler, fine[fine <= sigmas[0] + 1e-6], **options)
        runs = ours, (euler, sigmas if tail.start else sampling.sigmas(5))
        return [float((draw(*run, **options) - exact).std()) for run in runs]

    return SimpleNamespace(**locals(), calibration=calibrate())


def euler(model, x, sigmas, extra_args, **options):
    for sigma, lower in itertools.pairwise(sigmas):
        x = x + (lower - sigma) * (x - model(x, sigma.expand(len(x)), **extra_args)) / sigma
    return x


IMAGE = 0.6 * torch.randn(8, *SHAPE, generator=torch.Generator().manual_seed(1)).sign() + encode(100)[0][0]


@pytest.mark.parametrize("shape", [SHAPE, (4, 12, 6), (4, 1, 8, 8)])
def test_a_new_prompt_gains_at_any_size(ui, shape):
    ours, plain = ui.errors(ui.calibration, shape=shape)
    assert ours < 0.4 * plain
    assert ui.calibration.grid.schedule.is_flow == ui.sampling.flow


def test_inpainting_leaves_the_rest_unchanged(ui):
    options = {"latent": IMAGE, "mask": (torch.arange(8) < 4).float()}
    result = ui.draw(*ui.nodes["ChardiffSampler"]().run(ui.calibration), **options)
    torch.testing.assert_close(result[..., 4:], IMAGE[..., 4:], rtol=0, atol=1e-6)
    ours, plain = ui.errors(ui.calibration, **options)
    assert ours < plain


def test_image_to_image_is_fitted_or_else_takes_plain_steps(ui):
    ours, plain = ui.errors(ui.calibrate(denoise=0.5), slice(5, None), latent=IMAGE)
    assert ours < 0.5 * plain
    sampler, sigmas = ui.nodes["ChardiffSampler"]().run(ui.calibration)[0], ui.sampling.sigmas(10)[5:]
    with pytest.warns(UserWarning, match="UniPC takes them"):
        result = ui.draw(sampler, sigmas, IMAGE)
    assert (result - ui.draw(euler, ui.sampling.sigmas(500)[250:], IMAGE)).std() < 1.5 * plain


def test_it_reports_progress_and_can_be_cancelled(ui, monkeypatch):
    assert max(ui.shares) > 700

    def check(calls=itertools.count()):  # noqa: B008
        if next(calls) > 100:
            raise Cancelled

    monkeypatch.setattr(ui.comfy.model_management, "throw_exception_if_processing_interrupted", check)
    with pytest.raises(Cancelled):
        ui.calibrate()


def test_a_saved_calibration_loads(ui):
    ui.nodes["ChardiffSave"]().run(ui.calibration, "mine")
    (loaded,) = ui.nodes["ChardiffLoad"]().run("mine_00001_.safetensors")
    assert isinstance(loaded, chardiff.Calibration)
    assert loaded.solver == ui.calibration.solver


def test_the_workflow_gives_each_node_its_inputs(ui, root):
    workflow = json.loads((root / "python/chardiff_nodes/workflow.json").read_text()).values()
    ours = [node for node in workflow if node["class_type"] in ui.nodes]
    assert len(ours) == 3
    for node in ours:
        assert node["inputs"].keys() == ui.nodes[node["class_type"]].INPUT_TYPES()["required"].keys()
