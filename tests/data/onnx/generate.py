"""Writes the ONNX fixtures in this folder. Needs torch, onnx, transformers and diffusers 0.35."""

import json
from pathlib import Path
from typing import Any

import diffusers
import numpy as np
import onnx
import torch
from onnx import TensorProto, external_data_helper, helper, numpy_helper

DIFFUSERS: Any = diffusers  # Its classes have no type annotations.
HERE = Path(__file__).parent
SCALE, STEPS = 5.0, 8


def write_probe(
    name: str, batch: int | str, time_type: int, time_axes: list[Any], labels: bool = False
) -> None:
    """A graph whose output shows what it was fed: sample / 2 + timestep / 1000 (+ label + sum of context)."""
    value = helper.make_tensor_value_info
    inputs = [value("sample", TensorProto.FLOAT, [batch, 3]), value("timestep", time_type, time_axes)]
    constants = {"half": np.float32(0.5), "milli": np.float32(0.001), "column": np.array([-1, 1])}
    nodes = [
        helper.make_node("Cast", ["timestep"], ["time"], to=TensorProto.FLOAT),
        helper.make_node("Reshape", ["time", "column"], ["times"]),
        helper.make_node("Mul", ["times", "milli"], ["shift"]),
        helper.make_node("Mul", ["sample", "half"], ["halved"]),
    ]
    terms = ["halved", "shift"]
    if labels:
        inputs.insert(1, value("class_labels", TensorProto.INT64, [batch]))
        inputs.append(value("context", TensorProto.FLOAT, [batch, "tokens", 3]))
        constants["tokens"] = np.array([1])
        nodes += [
            helper.make_node("Cast", ["class_labels"], ["label"], to=TensorProto.FLOAT),
            helper.make_node("Reshape", ["label", "column"], ["labels"]),
            helper.make_node("ReduceSum", ["context", "tokens"], ["pooled"], keepdims=0),
        ]
        terms += ["labels", "pooled"]
    nodes.append(helper.make_node("Sum", terms, ["out_sample"]))
    weights = [numpy_helper.from_array(np.asarray(array), key) for key, array in constants.items()]
    graph = helper.make_graph(
        nodes, name, inputs, [value("out_sample", TensorProto.FLOAT, [batch, 3])], weights
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8),
        HERE / f"{name}.onnx",
    )


def write_loose() -> None:
    """The labelled probe with no ranks, and with its answer repeated as variance channels."""
    model = onnx.load(HERE / "labelled.onnx")
    model.graph.node.append(helper.make_node("Concat", ["out_sample", "out_sample"], ["both"], axis=1))
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("both", TensorProto.FLOAT, ["batch", "channels"])
    )
    for port in model.graph.input:
        port.type.tensor_type.ClearField("shape")
    onnx.save(model, HERE / "loose.onnx")


def write_outside(folder: Path) -> None:
    """A probe with each float weight in a file of its own, named as PyTorch names those of a large model."""
    model = onnx.load(HERE / "scalar-timestep.onnx")
    folder.mkdir(exist_ok=True)
    for weight in model.graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            (folder / weight.name).write_bytes(weight.raw_data)
            external_data_helper.set_external_data(weight, weight.name)
            weight.ClearField("raw_data")
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def export_unet(unet: Any, path: Path) -> None:
    """With the names, open axes and scalar float timestep that optimum uses."""
    image = {0: "batch_size", 2: "height", 3: "width"}
    torch.onnx.export(
        unet,
        (torch.zeros(2, 4, 8, 8), torch.tensor(1.0), torch.zeros(2, 5, 8), {"return_dict": False}),
        str(path),
        input_names=["sample", "timestep", "encoder_hidden_states"],
        output_names=["out_sample"],
        dynamic_axes={
            "sample": image,
            "encoder_hidden_states": {0: "batch_size", 1: "sequence_length"},
            "out_sample": image,
        },
        opset_version=17,
        dynamo=False,
    )
    # The exporter's long names are most of the file.
    model = onnx.load(path)
    short: dict[str, str] = {}
    for node in model.graph.node:
        node.ClearField("name")
        for names in (node.input, node.output):
            names[:] = [
                short.setdefault(name, f"v{len(short)}") if name.startswith("/") else name for name in names
            ]
    onnx.save(model, path)


def guided_run(unet: Any, scheduler: Any, arrays: dict[str, torch.Tensor], rescale: float) -> torch.Tensor:
    """diffusers' own loop, from embeddings to latents."""
    absent = dict.fromkeys(["vae", "text_encoder", "tokenizer", "safety_checker", "feature_extractor"])
    pipeline = DIFFUSERS.StableDiffusionPipeline(
        unet=unet, scheduler=scheduler, requires_safety_checker=False, **absent
    )
    latents: torch.Tensor = pipeline(
        latents=arrays["start"],
        prompt_embeds=arrays["prompts"],
        negative_prompt_embeds=arrays["negative"].expand_as(arrays["prompts"]),
        num_inference_steps=STEPS,
        guidance_scale=SCALE,
        guidance_rescale=rescale,
        output_type="latent",
    ).images
    return latents


def write_pipeline(folder: Path) -> None:
    torch.manual_seed(0)
    unet = DIFFUSERS.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(8, 8),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        norm_num_groups=2,
        cross_attention_dim=8,
        attention_head_dim=2,
    ).eval()
    scheduler = DIFFUSERS.DDIMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        clip_sample=False,
        set_alpha_to_one=False,
        steps_offset=1,
    )
    scheduler.save_config(folder / "scheduler")
    (folder / "unet").mkdir(exist_ok=True)
    (folder / "unet/config.json").write_text(
        json.dumps({key: unet.config[key] for key in ("in_channels", "sample_size")}) + "\n"
    )
    export_unet(unet, folder / "unet/model.onnx")
    arrays = {
        "start": torch.randn(3, 4, 8, 8),
        "prompts": 3 * torch.randn(3, 5, 8),
        "negative": 3 * torch.randn(1, 5, 8),
    }
    results = {
        "guided": guided_run(unet, scheduler, arrays, 0),
        "rescaled": guided_run(unet, scheduler, arrays, 0.7),
    }
    for name, array in (arrays | results).items():
        np.save(folder / f"{name}.npy", array.numpy())


if __name__ == "__main__":
    write_probe("int64-timestep", "batch", TensorProto.INT64, ["steps"])
    write_probe("scalar-timestep", "batch", TensorProto.FLOAT, [])
    write_probe("batch-of-one", 1, TensorProto.INT64, [1])
    write_probe("labelled", "batch", TensorProto.FLOAT, ["batch"], labels=True)
    write_probe("labelled-batch-of-three", 3, TensorProto.FLOAT, [3], labels=True)
    write_loose()
    write_outside(HERE / "outside")
    with torch.no_grad():
        write_pipeline(HERE / "pipeline")
