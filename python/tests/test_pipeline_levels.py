"""A run's levels are the pipeline's own, or are refused. None is guessed."""

import json

import diffusers as d
import numpy as np
import pytest
from test_pipeline_kinds import flux_2
from tiny_pipelines import KINDS, conditions, make, run

import chardiff
import chardiff.diffusers
from chardiff._core import SchedulerConfig

FLOWS = ["SD3", "Flux", "Qwen-Image", "Sana", "Wan", "Lumina 2"]
TRUSTED = {KINDS[name].pipeline for name in ("SD3", "Sana", "Wan")}


def sigmas(grid):
    return [level.sigma for level in grid.levels]


def in_folder(folder, pipeline, scheduler):
    scheduler.save_pretrained(folder / "scheduler")
    (folder / "model_index.json").write_text(json.dumps({"_class_name": pipeline}))
    return folder / "scheduler/scheduler_config.json"


def public(root, name):
    path = root / f"tests/data/diffusers/configs/{name}.json"
    return d.FlowMatchEulerDiscreteScheduler.from_config(json.loads(path.read_text()))


@pytest.mark.parametrize("name", FLOWS)
def test_the_grid_is_the_one_that_a_call_visits(name, tmp_path):
    pipeline, given = make(name), conditions(name, 1, 0)
    found = sigmas(chardiff.diffusers.grid(pipeline, 4, **given))
    run(pipeline, pipeline.scheduler, 4, **given)
    np.testing.assert_allclose(found, pipeline.scheduler.sigmas, atol=1e-6)
    if KINDS[name].pipeline in TRUSTED:
        config = SchedulerConfig.read(in_folder(tmp_path, KINDS[name].pipeline, pipeline.scheduler))
        # The Euler class shifts its lowest sigma twice, and we once.
        np.testing.assert_allclose(
            sigmas(config.sampler(4, None).grid), found, atol=0.01 if name == "SD3" else 1e-5
        )


def test_no_other_pipeline_of_diffusers_is_trusted_with_a_flow_config(tmp_path):
    names = {name for name in dir(d) if name.endswith("Pipeline")} - TRUSTED
    assert len(names) > 200
    for name in names:
        config = SchedulerConfig.read(in_folder(tmp_path, name, KINDS["SD3"].scheduler))
        with pytest.raises(chardiff.Error, match=f"{name} may set its own.*--sigmas"):
            config.sampler(4, None)


def test_a_shift_that_depends_on_the_steps(root):
    parts = {
        "transformer": flux_2()[0].transformer,
        "vae": flux_2()[0].vae,
        "scheduler": public(root, "flux2-klein"),
    }
    pipeline = make("Flux", pipeline="Flux2KleinPipeline", **parts)
    given = {
        "prompt_embeds": conditions("Flux", 1, 0)["prompt_embeds"],
        "guidance_scale": 1,
        "height": 128,
        "width": 128,
    }
    found = sigmas(chardiff.diffusers.grid(pipeline, 4, **given))
    np.testing.assert_allclose(found, [1, 0.967, 0.908, 0.767, 0], atol=1e-3)


def test_levels_of_a_new_pipeline_reach_the_command(root, tmp_path, command):
    network = d.Krea2Transformer2DModel(16, 1, 16, 1, 1, 8, 8, 8, 1, 1, 1, 8, 1, 1, (4, 6, 6))
    parts = {"transformer": network, "scheduler": public(root, "krea-2"), "text_encoder_select_layers": [0]}
    pipeline, given = make("Flux", pipeline="Krea2Pipeline", **parts), conditions("Qwen-Image", 1, 0)
    text = {
        "prompt_embeds": given["prompt_embeds"][:, :, None],
        "prompt_embeds_mask": given["prompt_embeds_mask"],
    }
    grid = chardiff.diffusers.grid(pipeline, 4, guidance_scale=0, height=1024, width=1024, **text)
    assert sigmas(grid)[3] == pytest.approx(0.452, abs=1e-3)

    plane, config = (
        root / "examples/models/plane.json",
        in_folder(tmp_path, "Krea2Pipeline", pipeline.scheduler),
    )
    options = {"model": plane, "config": config, "count": 8, "out": tmp_path / "x.npy"}
    with pytest.raises(AssertionError, match="does not fix the run's levels"):
        command("sample", steps=4, **options)
    command("sample", sigmas=",".join(map(str, sigmas(grid))), **options)
    expected = chardiff.sample(
        chardiff.Mixture.load(plane).model(grid.schedule), 8, solver="ddim", grid=grid, seed=0
    )
    np.testing.assert_allclose(np.load(tmp_path / "x.npy"), expected, atol=1e-4)
