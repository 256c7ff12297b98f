"""Runs the nodes in a real ComfyUI, through its executor, with the wardrobe model as one of its Wan models.

It needs ComfyUI's own requirements, and fails if a check does.
"""

import argparse
import asyncio
import importlib
import itertools
import json
import random
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
import wardrobe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="ComfyUI's")
parser.add_argument("--steps", type=int, default=5)
parser.add_argument("--long-runs", type=int, default=32)
parser.add_argument("--prompts", type=int, default=8, help="new ones, on which each sampler is measured")
options = parser.parse_args()

# ComfyUI reads its own arguments as it is imported.
sys.path.insert(0, str(options.folder))
importlib.import_module("comfy.cli_args").args.cpu = not torch.cuda.is_available()
for part in ("latent_formats", "model_management", "model_patcher", "sd", "supported_models"):
    importlib.import_module(f"comfy.{part}")
comfy, nodes, execution, folder_paths = map(
    importlib.import_module, ("comfy", "nodes", "execution", "folder_paths")
)
PACK = Path(__file__).resolve().parents[1] / "python/chardiff_nodes"
NAMES = {
    "condition_embedder.time_embedder.linear_1": "time_embedding.0",
    "condition_embedder.time_embedder.linear_2": "time_embedding.2",
    "condition_embedder.text_embedder.linear_1": "text_embedding.0",
    "condition_embedder.text_embedder.linear_2": "text_embedding.2",
    "condition_embedder.time_proj": "time_projection.1",
    "attn1": "self_attn",
    "attn2": "cross_attn",
    "to_out.0": "o",
    ".to_": ".",
    "ffn.net.0.proj": "ffn.0",
    "ffn.net.2": "ffn.2",
    "norm2": "norm3",
    ".scale_shift_table": ".modulation",
    "scale_shift_table": "head.modulation",
    "proj_out": "head.head",
}
Link = list[Any]


def requires(inputs: dict[str, Any]) -> Any:
    return staticmethod(lambda: {"required": inputs})


class Wardrobe:
    """Loads the model, as a checkpoint's node would. Its third output has a random LoRA."""

    RETURN_TYPES, FUNCTION = ("MODEL", "CLIP", "MODEL"), "run"
    INPUT_TYPES = requires({})

    def run(self) -> tuple[Any, ...]:
        pipeline, weights = wardrobe.pipeline(), {}
        for name, weight in pipeline.transformer.state_dict().items():
            for old, new in NAMES.items():
                name = name.replace(old, new)
            weights[name] = weight
        sizes = {"dim": 128, "num_heads": 4, "ffn_dim": 384, "num_layers": 5, "in_dim": 12, "out_dim": 12}
        config = comfy.supported_models.WAN21_T2V(
            {"image_model": "wan2.1", "text_dim": 512, "freq_dim": 64, **sizes}
        )
        config.latent_format = comfy.latent_formats.LatentFormat()
        config.latent_format.latent_channels, config.latent_format.latent_dimensions = 12, 3
        config.sampling_settings = {"shift": 3.0}
        config.set_inference_dtype(torch.float32, None)
        model = config.get_model({})
        model.diffusion_model.load_state_dict(weights)
        patcher = comfy.model_patcher.ModelPatcher(
            model, comfy.model_management.get_torch_device(), torch.device("cpu")
        )
        torch.manual_seed(0)
        lora = {
            f"diffusion_model.blocks.{block}.self_attn.{layer}.lora_{side}.weight": 0.1 * torch.randn(shape)
            for block, layer in itertools.product(range(5), "vo")
            for side, shape in (("up", (128, 4)), ("down", (4, 128)))
        }

        def encode(text: str) -> Any:
            return [[pipeline.encode_prompt(text, None, False, max_sequence_length=wardrobe.WORDS)[0], {}]]

        clip = SimpleNamespace(tokenize=str, encode_from_tokens_scheduled=encode)
        return patcher, clip, comfy.sd.load_lora_for_models(patcher, None, lora, 1, 0)[0]


class Latent:
    RETURN_TYPES, FUNCTION = ("LATENT", "MASK"), "run"
    INPUT_TYPES = requires({"height": ("INT", {}), "width": ("INT", {})})

    def run(self, height: int, width: int) -> tuple[Any, ...]:
        return {"samples": torch.zeros(1, 12, 1, height, width)}, (
            torch.arange(width) < width // 2
        ).float().expand(1, height, -1)


class Own:
    """uni_pc changes its sigmas in place, and ComfyUI would share those with the other samplers."""

    RETURN_TYPES, FUNCTION = ("SIGMAS",), "run"
    INPUT_TYPES = requires({"sigmas": ("SIGMAS",), "name": ("STRING", {})})

    def run(self, sigmas: torch.Tensor, name: str) -> tuple[torch.Tensor]:
        return (sigmas.clone(),)


class Keep:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True
    INPUT_TYPES = requires({"latent": ("LATENT",), "name": ("STRING", {})})

    def run(self, latent: Any, name: str) -> tuple[()]:
        kept.setdefault(name.split("#")[0], {})[name] = latent["samples"]
        return ()


def add(kind: str, output: int = 0, **inputs: Any) -> Link:
    graph[str(len(graph))] = {"class_type": kind, "inputs": inputs}
    return [str(len(graph) - 1), output]


def execute() -> None:
    valid, error, outputs, details = asyncio.run(execution.validate_prompt("", graph, None))
    assert valid, (error, details)
    assert not details, details
    executor.execute(graph, "", {}, outputs)
    assert executor.success, executor.status_messages[-1]


def stock(name: str, steps: int, denoise: float = 1, scheduler: str = "simple") -> tuple[Link, Link]:
    sigmas = add("BasicScheduler", model=model, scheduler=scheduler, steps=steps, denoise=denoise)
    return add("KSamplerSelect", sampler_name=name), add("Own", sigmas=sigmas, name=name)


def ours(calibration: Link) -> tuple[Link, Link]:
    node = add("ChardiffSampler", calibration=calibration)
    return node, [node[0], 1]


def draw(name: str, run: tuple[Link, Link], index: int, **changes: Any) -> Link:
    inputs = {"model": model, "latent_image": empty, "noise_seed": index, "cfg": 4, **changes}
    latent = add(
        "SamplerCustom",
        sampler=run[0],
        sigmas=run[1],
        positive=new[index],
        negative=negative,
        add_noise=True,
        **inputs,
    )
    add("Keep", latent=latent, name=f"{name}#{index}")
    return latent


def latents(name: str) -> torch.Tensor:
    return torch.cat([value for _, value in sorted(kept[name].items())])


comfy.utils.PROGRESS_BAR_ENABLED = False
kept: dict[str, dict[str, torch.Tensor]] = {}
graph: dict[str, Any] = {}
models = tempfile.TemporaryDirectory()
vars(folder_paths)["models_dir"] = models.name
assert asyncio.run(nodes.load_custom_node(str(PACK)))
asyncio.run(
    nodes.load_custom_node(
        str(options.folder / "comfy_extras/nodes_custom_sampler.py"), module_parent="extras"
    )
)
nodes.NODE_CLASS_MAPPINGS.update({node.__name__: node for node in (Wardrobe, Latent, Own, Keep)})
for node in json.loads((PACK / "workflow.json").read_text()).values():
    assert (
        node["inputs"].keys()
        == nodes.NODE_CLASS_MAPPINGS[node["class_type"]].INPUT_TYPES()["required"].keys()
    )
executor = execution.PromptExecutor(mock.Mock(client_id=None), cache_args={"ram": 0, "ram_inactive": 0})

prompts, steps = random.Random(0).sample(wardrobe.PROMPTS, len(wardrobe.PROMPTS)), options.steps
model, empty = add("Wardrobe"), add("Latent", height=16, width=16)
clip, with_lora = [model[0], 1], [model[0], 2]
negative, *new = (
    add("CLIPTextEncode", clip=clip, text=text) for text in ["", *prompts[200 : 200 + options.prompts]]
)
job: dict[str, Any] = {
    "model": model,
    "clip": clip,
    "negative": negative,
    "latent": empty,
    "prompts": "\n".join(prompts[:200]),
    "cfg": 4,
}
whole, part_way = (
    add("ChardiffCalibrate", **job, steps=steps, denoise=denoise, long_runs=options.long_runs)
    for denoise in (1, 0.5)
)
add("ChardiffSave", calibration=whole, filename_prefix="wardrobe")
images = [draw("images", stock("dpmpp_2m", 12), index, noise_seed=100 + index) for index in range(len(new))]
execute()

loaded = add("ChardiffLoad", name="wardrobe_00001_.safetensors")
masked = [add("SetLatentNoiseMask", samples=image, mask=[empty[0], 1]) for image in images]
settings: dict[str, list[dict[str, Any]]] = {
    "Text to image": [{}] * len(new),
    "Another size": [{"latent_image": add("Latent", height=12, width=20)}] * len(new),
    "A LoRA": [{"model": with_lora}] * len(new),
    "Inpainting": [{"latent_image": each} for each in masked],
    "Image to image": [{"latent_image": each} for each in images],
}
RIVALS = "euler", "dpmpp_2m", "uni_pc"
for setting, changes in settings.items():
    denoise = 0.5 if setting == "Image to image" else 1
    runs = {"long": stock("dpmpp_2m", 50, denoise), "chardiff": ours(loaded if denoise == 1 else part_way)}
    runs |= {name: stock(name, steps, denoise) for name in RIVALS}
    for (name, run), index in itertools.product(runs.items(), range(len(new))):
        draw(f"{setting} {name}", run, index, **changes[index])
execute()

print(
    f"| Mean PSNR from a long run, at {steps} steps | chardiff |",
    " | ".join(RIVALS),
    "|\n|---|---|---|---|---|",
)
leads = []
for setting in settings:
    gaps = (
        wardrobe.decode(latents(f"{setting} {name}") - latents(f"{setting} long"))
        for name in ("chardiff", *RIVALS)
    )
    own, *others = (float((10 * (4 / gap.square().mean((1, 2, 3))).log10()).mean()) for gap in gaps)
    print(f"| {setting} |", " | ".join(f"{value:.1f}" for value in (own, *others)), "|")
    leads.append(own - max(others))
moved = float((latents("Inpainting chardiff") - latents("images"))[..., 8:].abs().max())
print(f"Inpainting moved the half that it keeps by {moved:.1g}.")
assert moved < 1e-5
assert min(leads) > 0
