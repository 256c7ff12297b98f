"""Trains and exports flow.onnx: `python3 train_flow.py [STEPS]`. It is train.py's UNet, with a label."""

import copy
import sys

import torch
from torch import nn
from torch.nn import functional as F
from train import UNet, read

NO_CLASS = 10


class Labelled(nn.Module):
    """Takes the place of the UNet's time embedding, and adds the label's."""

    def __init__(self, embed: nn.Sequential) -> None:
        super().__init__()
        self.embed, self.table, self.labels = embed, nn.Embedding(NO_CLASS + 1, 64), torch.empty(0)

    def forward(self, waves: torch.Tensor) -> torch.Tensor:
        time: torch.Tensor = self.embed[1:](self.embed[0](waves) + self.table(self.labels))
        return time


class Flow(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = UNet()
        self.labelled = Labelled(self.unet.embed)
        self.unet.add_module("embed", self.labelled)

    def forward(self, x: torch.Tensor, timestep: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        self.labelled.labels = labels
        return self.unet.forward(x, timestep)


def train(images: torch.Tensor, labels: torch.Tensor, steps: int, size: int = 128) -> nn.Module:
    net = Flow()
    average, optimiser = copy.deepcopy(net), torch.optim.Adam(net.parameters(), betas=(0.9, 0.99))
    for i in range(steps):
        optimiser.param_groups[0]["lr"] = 3e-3 * min(1, (i + 1) / 100) * min(1, 2 * (1 - i / steps) + 0.01)
        rows, sigma = torch.randint(len(images), (size,)), torch.rand(size)
        x, s, noise = images[rows], sigma[:, None, None, None], torch.randn(size, 1, 28, 28)
        given = torch.where(torch.rand(size) < 0.15, NO_CLASS, labels[rows])
        with torch.autocast("cpu", torch.bfloat16):
            velocity = net((1 - s) * x + s * noise, 1000 * sigma, given)
        optimiser.zero_grad()
        F.mse_loss(velocity.float(), noise - x).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimiser.step()
        for mean, value in zip(average.parameters(), net.parameters(), strict=True):
            mean.data.lerp_(value.data, max(0.005, 1 / (1 + i / 5)))
    return average


if __name__ == "__main__":
    torch.manual_seed(0)
    images = read("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28) / 127.5 - 1
    labels = read("train-labels-idx1-ubyte.gz", 8).long()
    names = ["sample", "timestep", "class_labels"]
    torch.onnx.export(
        train(images, labels, int(sys.argv[1]) if len(sys.argv) > 1 else 11_000).eval(),
        (images[:2], torch.ones(2), labels[:2]),
        "flow.onnx",
        input_names=names,
        output_names=["out_sample"],
        dynamic_axes={key: {0: "batch"} for key in [*names, "out_sample"]},
        opset_version=17,
        dynamo=False,
    )
