"""What people change after calibration, and how they share one. No call may be worse than stock."""

import copy
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import diffusers as d
import peft
import pytest
import torch
from diffusers.callbacks import SDXLCFGCutoffCallback
from tiny_pipelines import (
    KINDS,
    LATENT,
    calibrate,
    calibrated,
    conditions,
    distance,
    errors,
    long_run,
    make,
    run,
)

import chardiff
from chardiff.diffusers import CalibratedScheduler


def test_a_guidance_cutoff():
    pipeline, strong = make("SDXL"), {"guidance_scale": 7.5}
    scheduler = calibrate(pipeline, **conditions("SDXL", 32, 0) | strong)
    cutoff = {"callback_on_step_end": SDXLCFGCutoffCallback(cutoff_step_ratio=0.4)}
    ours, stock = errors(pipeline, scheduler, **conditions("SDXL", 1, 1) | strong | cutoff)
    assert ours < stock


def with_lora(network):
    torch.manual_seed(0)
    network.add_adapter(
        peft.LoraConfig(r=4, target_modules=["to_q", "to_v", "proj_out"], init_lora_weights=False)
    )


def randomised(network):
    for weight in network.parameters():
        if weight.ndim > 1:
            weight.data = weight.data.flatten()[torch.randperm(weight.numel())].reshape(weight.shape)


CHANGES = {
    "a LoRA": with_lora,
    "a fused LoRA": lambda network: (with_lora(network), network.fuse_lora()),
    "a stronger LoRA": lambda network: (with_lora(network), network.set_adapters("default", 2.0)),
    "a disabled LoRA": lambda network: (with_lora(network), network.disable_lora()),
    "other weights": randomised,
}


@pytest.fixture(scope="module")
def real():
    pipeline = make("SD3", exact=False)
    return pipeline, calibrate(pipeline, 4, count=16, **conditions("SD3", 16, 0))


@pytest.mark.parametrize("change", CHANGES)
def test_changed_weights(real, change):
    pipeline = make("SD3", transformer=copy.deepcopy(real[0].transformer))
    CHANGES[change](pipeline.transformer)
    new = conditions("SD3", 4, 1)
    ours, stock = errors(pipeline, real[1], 4, long_run(pipeline, 60, **new), **new)
    assert ours < stock


def test_a_lora_scale_in_the_call(real):
    pipeline = make("SD3", transformer=copy.deepcopy(real[0].transformer))
    with_lora(pipeline.transformer)
    new = conditions("SD3", 4, 1)
    truth = long_run(pipeline, 60, **(scaled := new | {"joint_attention_kwargs": {"scale": 2.0}}))
    assert distance(truth, long_run(pipeline, 60, **new)) > 0.1
    ours, stock = errors(pipeline, real[1], 4, truth, **scaled)
    assert ours < stock


def test_an_ip_adapter():
    pipeline, new = make("Stable Diffusion", exact=False), conditions("Stable Diffusion", 4, 1)
    pipeline.scheduler = d.DDIMScheduler(clip_sample=False, timestep_spacing="trailing", **LATENT)
    scheduler = calibrate(pipeline, 4, count=16, **conditions("Stable Diffusion", 16, 0))
    before, crossing = (
        long_run(pipeline, 60, **new),
        sum("attn2" in name for name in pipeline.unet.attn_processors),
    )
    shapes = {"proj.weight": (32, 8), "proj.bias": (32,), "norm.weight": (8,), "norm.bias": (8,)}
    weights = {
        "image_proj": {name: torch.randn(shape) for name, shape in shapes.items()},
        "ip_adapter": {
            f"{2 * k + 1}.to_{x}_ip.weight": torch.randn(8, 8) for k in range(crossing) for x in "kv"
        },
    }
    pipeline.unet._load_ip_adapter_weights([weights])
    new["ip_adapter_image_embeds"] = [torch.randn(8, 1, 8)]
    truth = long_run(pipeline, 60, **new)
    assert distance(truth, before) > 0.1
    ours, stock = errors(pipeline, scheduler, 4, truth, **new)
    assert ours < stock


def test_a_cache_hands_the_run_to_stock_even_if_the_calibration_came_from_elsewhere():
    network = d.WanTransformer3DModel(**KINDS["Wan"].network[1] | {"num_layers": 2}).eval()
    pipeline, new = make("Wan", transformer=network), conditions("Wan", 1, 1)
    scheduler = copy.deepcopy(calibrated("Wan")[1])
    network.enable_cache(d.FirstBlockCacheConfig(threshold=0.5))
    with pytest.warns(UserWarning, match="the stock scheduler makes it"):
        ours = run(pipeline, scheduler, 5, **new)
    torch.testing.assert_close(ours, run(pipeline, pipeline.scheduler, 5, **new))


def test_a_list_of_guidance_scales_serves_each():
    pipeline = make("SD3")
    scheduler = calibrate(pipeline, **conditions("SD3", 32, 0) | {"guidance_scale": [3, 4]})
    for scale in (3, 3.51, torch.tensor(4.0)):
        ours, stock = errors(pipeline, scheduler, **conditions("SD3", 4, 1) | {"guidance_scale": scale})
        assert ours < 0.5 * stock


def test_guidance_that_only_long_runs_would_have_is_refused():
    pipeline = make(
        "SD3", transformer=d.SD3Transformer2DModel(**KINDS["SD3"].network[1] | {"num_layers": 2}).eval()
    )
    with pytest.raises(chardiff.Error, match="goes by the step's number"):
        calibrate(pipeline, skip_guidance_layers=[0], skip_layer_guidance_scale=9, **conditions("SD3", 8, 0))


def test_threads_that_share_a_scheduler_keep_their_own_runs():
    pipeline, scheduler = make("Flux"), calibrated("Flux")[1]
    pipeline.scheduler = scheduler

    def draw(seed):
        given = conditions("Flux", 1, seed) | {"generator": torch.Generator().manual_seed(seed)}
        return pipeline(num_inference_steps=5, output_type="latent", **given).images

    with ThreadPoolExecutor(4) as pool:
        torch.testing.assert_close(list(pool.map(draw, range(40))), list(map(draw, range(40))))


def test_the_stock_scheduler_comes_back_with_nothing_left_behind():
    pipeline, new = make("DDPM"), conditions("DDPM", 2, 1)
    stock, hooks = pipeline.scheduler, torch.nn.modules.module._global_forward_pre_hooks
    before, count = run(pipeline, stock, 5, **new), len(hooks)
    run(pipeline, calibrate(pipeline, count=8), 5, **new)
    torch.testing.assert_close(run(pipeline, stock, 5, **new), before)
    assert (len(hooks), len(pipeline.unet._forward_pre_hooks)) == (count, 0)


def test_the_config_is_read_where_there_is_no_module():
    scope = {"scheduler": calibrated("SD3")[1]}
    exec("shift = scheduler.config.shift", scope)
    assert scope["shift"] == 3


def test_a_calibration_loads_by_its_name_on_the_hub_alone_or_with_its_pipeline(real, tmp_path):
    pipeline, commit, cache = make("SD3", exact=False, scheduler=real[1]), "0" * 40, tmp_path / "hub"
    repository = cache / "models--someone--model"
    pipeline.save_pretrained(tmp_path / "saved")
    shutil.copytree(tmp_path / "saved", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    where = {"cache_dir": cache, "local_files_only": True}
    absent = {key: None for key, value in pipeline.components.items() if value is None}
    whole = type(pipeline).from_pretrained("someone/model", **where, **absent)
    alone = CalibratedScheduler.from_pretrained("someone/model", subfolder="scheduler", **where)
    new = conditions("SD3", 2, 1)
    for scheduler in (whole.scheduler, alone):
        torch.testing.assert_close(run(whole, scheduler, 4, **new), run(pipeline, real[1], 4, **new))


RANK = """
import os, sys
from tiny_pipelines import *
rank, pipeline, rows = int(os.environ["RANK"]), make("SD3"), []
pipeline.transformer.register_forward_hook(lambda network, given, output: rows.append(len(output[0])))
for name, seed in (("same", 0), ("own", rank)):
    rows.clear()
    made = calibrate(pipeline, 3, count=16, validate=True, **conditions("SD3", 16, seed)).calibration
    made.save(f"{sys.argv[1]}/{name}-{rank}")
    Path(f"{sys.argv[1]}/{name}-{rank}.share").write_text(str(sum(rows) / 2 / made.model_evaluations))
"""


def test_ranks_share_the_work_and_get_what_one_process_would(root, tmp_path):
    (tmp_path / "rank.py").write_text(
        f"import sys; from pathlib import Path; sys.path.insert(0, {str(root / 'python/tests')!r})\n{RANK}"
    )
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    subprocess.run([*launch, tmp_path / "rank.py", tmp_path], check=True, timeout=600)
    pipeline, new = make("SD3"), conditions("SD3", 4, 2)
    for name, seed, shared in (("same-0", 0, True), ("same-1", 0, True), ("own-1", 1, False)):
        theirs = CalibratedScheduler(chardiff.Calibration.load(tmp_path / name), pipeline.scheduler)
        alone = calibrate(pipeline, 3, count=16, **conditions("SD3", 16, seed))
        assert distance(*(run(pipeline, each, 3, **new) for each in (theirs, alone))) < 1e-4
        assert (float((tmp_path / f"{name}.share").read_text()) < 0.65) == shared
