"""Quality on a public colour model, google/ddpm-cifar10-32, through the chardiff command.

The model and two judges (early layers of timm/resnet18.a1_in1k) are exported to ONNX. The data is not
at hand, so one long run of the model is sketched and another is the reference. Each file is made once
and kept in the work folder. The defaults suit two CPU cores; raise --count on a larger machine.
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import timm
import torch
from diffusers import DDPMScheduler, UNet2DModel

MODEL = "google/ddpm-cifar10-32"
JUDGES = {"layer1": 1, "layer2": 2}
GRIDS = {
    "quadratic": ["--grid", "quadratic"],
    "karras 80 to 0.1": ["--grid", "karras", "--sigma-max", "80", "--sigma-min", "0.1"],
    "karras 20 to 0.1": ["--grid", "karras", "--sigma-max", "20", "--sigma-min", "0.1"],
}


class Denoiser(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet2DModel.from_pretrained(MODEL)

    def forward(self, sample: torch.Tensor, timestep: torch.Tensor) -> Any:
        return self.unet(sample, timestep).sample


class Judge(torch.nn.Module):
    """The mean over positions of one stage of a ResNet, on images enlarged to 64 x 64."""

    def __init__(self, stage: int) -> None:
        super().__init__()
        self.net = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=[stage]
        )

    def forward(self, sample: torch.Tensor) -> Any:
        images = torch.nn.functional.interpolate(sample, scale_factor=2, mode="bilinear")
        return self.net((images / 2 + 0.05) / 0.225)[0].mean((2, 3))


def export(module: torch.nn.Module, inputs: dict[str, torch.Tensor], path: Path) -> None:
    torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        path,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_axes={name: {0: "batch"} for name in [*inputs, "output"]},
        dynamo=False,
    )


def export_networks(work: Path) -> None:
    images = torch.zeros(2, 3, 32, 32)
    for name, stage in JUDGES.items():
        export(Judge(stage), {"sample": images}, work / f"{name}.onnx")
    DDPMScheduler.from_pretrained(MODEL, clip_sample=False).save_config(work)
    export(Denoiser(), {"sample": images, "timestep": torch.ones(2)}, work / "unet.onnx")


class Bench:
    def __init__(self, command: Path, work: Path, count: int) -> None:
        self.command, self.work, self.count = command, work, count

    def call(self, *arguments: object) -> dict[str, Any]:
        line = [str(part) for part in (self.command, *arguments, "--json")]
        report: dict[str, Any] = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)
        return report

    def make(self, name: str, subcommand: str, *arguments: object) -> Path:
        path = self.work / name
        if not path.exists():
            model = [] if subcommand == "sketch" else ["--model", self.work / "unet.onnx"]
            report = self.call(subcommand, *model, *arguments, "--out", path)
            path.with_suffix(".json").write_text(json.dumps(report))
        return path

    def draw(self, name: str, *arguments: object) -> Path:
        return self.make(f"{name}.npy", "sample", "--count", self.count, "--seed", 3, *arguments)

    def score(self, samples: Path, reference: Path) -> list[float]:
        """The Frechet distance under each judge, then precision and recall under the last."""
        reports = [
            self.call("compare", samples, reference, "--features", self.work / f"{j}.onnx") for j in JUDGES
        ]
        return [*(r["frechet_distance"] for r in reports), reports[-1]["precision"], reports[-1]["recall"]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, default=Path("build/bin/chardiff"))
    parser.add_argument("--work", type=Path, default=Path("build/colour"))
    parser.add_argument("--count", type=int, default=256)
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    if not (options.work / "unet.onnx").exists():
        export_networks(options.work)

    bench = Bench(options.command, options.work, options.count)
    long_run = ["--solver", "dpmpp-2m", "--steps", 16]
    data = bench.make("data.npy", "sample", *long_run, "--count", 2 * options.count, "--seed", 1)
    reference = bench.make("reference.npy", "sample", *long_run, "--count", options.count, "--seed", 2)
    sketch = bench.make("sketch.safetensors", "sketch", data)
    np.save(options.work / "long run.npy", np.load(data)[: options.count])

    steps = ["--steps", options.steps]
    tag = f"{options.steps} calls"
    runs = [options.work / "long run.npy"]
    plain = {name: ["--solver", "unipc-2", *grid, *steps] for name, grid in GRIDS.items()}
    runs += [bench.draw(f"{tag}, unipc-2, {name}", *run) for name, run in plain.items()]
    best = min(
        zip(runs[1:], plain.values(), strict=True), key=lambda pair: bench.score(pair[0], reference)[1]
    )[1]
    runs.append(bench.draw(f"{tag}, best plain with the data-free guide", *best, "--guide", "gradient"))
    fit = ["--sketch", sketch, "--count", options.count]
    calibration = bench.make(f"{tag}.safetensors", "calibrate", *fit, *steps)
    runs.append(bench.draw(f"{tag}, calibrated", "--calibration", calibration))

    print("| Run |", " | ".join(f"FD, {judge}" for judge in JUDGES), "| Precision | Recall |")
    print("|---" * (len(JUDGES) + 3) + "|")
    figure, axes = plt.subplots(len(runs), figsize=(9, 0.85 * len(runs)), layout="constrained")
    for path, axis in zip(runs, axes, strict=True):
        print(f"| {path.stem} |", " | ".join(f"{value:.3g}" for value in bench.score(path, reference)), "|")
        axis.imshow(np.hstack(np.load(path)[:16].transpose(0, 2, 3, 1)).clip(-1, 1) / 2 + 0.5)
        axis.set_title(path.stem, fontsize=8, loc="left", pad=2)
        axis.set_axis_off()
    figure.savefig(options.work / "colour.png")
    print(calibration.with_suffix(".json").read_text())


if __name__ == "__main__":
    main()
