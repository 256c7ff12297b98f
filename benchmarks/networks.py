"""The networks and the judges of the paired benchmark."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import onnx2torch
import onnxruntime
import timm
import torch
from diffusers import UNet2DModel
from numpy.typing import NDArray
from transformers import AutoModel

import chardiff

Array = NDArray[Any]
Function = Callable[..., Array]
FASHION = Path(__file__).resolve().parent.parent / "examples/models/fashion"
NO_CLASS = 10
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Without instructions of its own, bfloat16 is many times slower than float32.
FAST = torch.bfloat16 if DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported() else torch.float32
POOL = ThreadPoolExecutor(torch.get_num_threads())


@dataclass
class Network:
    """`answer(x, timesteps, labels)` works on arrays, and `module()` gives the same for autograd."""

    name: str
    shape: tuple[int, ...]
    predicts: Literal["noise", "v", "flow"]
    answer: Function
    module: Callable[[], Callable[..., torch.Tensor]]
    judges: dict[str, Function]
    guidance: float | None = None
    slow: bool = False

    @property
    def schedule(self) -> chardiff.Schedule:
        return chardiff.Schedule.flow(1000) if self.predicts == "flow" else chardiff.Schedule.discrete()

    def model(self, labels: Sequence[int]) -> chardiff.Model:
        """Samples take these labels in turn."""

        def under(given: Array) -> chardiff.Model:
            def predict(x: Array, level: chardiff.Query) -> Array:
                rows = level.conditions if self.guidance else [0] * len(x)
                return self.answer(x, np.full(len(x), level.time, np.float32), given[rows])

            return chardiff.Model(
                predict,
                self.shape,
                predicts=self.predicts,
                schedule=self.schedule,
                conditions=len(given) if self.guidance else 0,
            )

        model = under(np.array(labels))
        return model.classifier_free(under(np.array([NO_CLASS])), self.guidance) if self.guidance else model


def in_chunks(function: Function, size: int, mapper: Any = map) -> Function:
    def whole(*arrays: Array) -> Array:
        starts = range(0, len(arrays[0]), size)
        return np.concatenate(list(mapper(lambda i: function(*(a[i : i + size] for a in arrays)), starts)))

    return whole


def cached(function: Function, folder: Path) -> Function:
    """Keeps each result under a hash of its arguments, so a second run repeats only what has changed."""
    folder.mkdir(parents=True, exist_ok=True)

    def recall(*arrays: Array) -> Array:
        path = folder / hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
        if not path.exists():
            partial = path.with_suffix(f".{os.getpid()}.npy")
            np.save(partial, function(*arrays))
            partial.rename(path)
        result: Array = np.load(path)
        return result

    return recall


@cache
def graph(name: str) -> Function:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(FASHION / name, options)
    names = [port.name for port in session.get_inputs()]
    return in_chunks(
        lambda *arrays: session.run(None, dict(zip(names, arrays, strict=False)))[0], 16, POOL.map
    )


def fashion(guidance: float | None) -> Network:
    file = "flow.onnx" if guidance else "unet.onnx"

    def module() -> Callable[..., torch.Tensor]:
        network = onnx2torch.convert(FASHION / file).requires_grad_(False)
        return network if guidance else lambda x, time, labels: network(x, time)

    name = f"Fashion flow, guidance {guidance:g}" if guidance else "Fashion UNet"
    judges = {"layout": graph("judge.onnx"), "texture": graph("judge-texture.onnx")}
    return Network(name, (1, 28, 28), "flow" if guidance else "v", graph(file), module, judges, guidance)


def prepared(network: Any) -> Any:
    return network.eval().requires_grad_(False).to(DEVICE, FAST, memory_format=torch.channels_last)


def for_imagenet(x: torch.Tensor, side: int) -> Any:
    """Images in [-1, 1], as a network that was trained on ImageNet takes them."""
    mean, deviation = x.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    enlarged = torch.nn.functional.interpolate(x, side, mode="bilinear")
    return ((enlarged / 2 + 0.5 - mean) / deviation).contiguous(memory_format=torch.channels_last)


def cifar(work: Path) -> Network:
    unet = prepared(UNet2DModel.from_pretrained("google/ddpm-cifar10-32", low_cpu_mem_usage=False))
    inception = prepared(timm.create_model("inception_v3.tv_in1k", pretrained=True, num_classes=0))
    dino = prepared(AutoModel.from_pretrained("facebook/dinov2-small"))

    def predict(x: torch.Tensor, time: torch.Tensor, labels: torch.Tensor) -> Any:
        given = x.to(DEVICE, FAST, memory_format=torch.channels_last)
        return unet(given, time.to(DEVICE)).sample.float().to(x.device)

    def on_arrays(name: str, function: Callable[..., torch.Tensor]) -> Function:
        def run(*arrays: Array) -> Array:
            return (
                function(*(torch.tensor(each, device=DEVICE) for each in arrays))
                .float()
                .cpu()
                .contiguous()
                .numpy()
            )

        return in_chunks(cached(run, work / name), 8 if DEVICE == "cpu" else 256)

    judges = {
        "Inception": on_arrays("inception", lambda x: inception(for_imagenet(x, 299).to(FAST))),
        "DINOv2": on_arrays("dino", lambda x: dino(for_imagenet(x, 224).to(FAST)).pooler_output),
    }
    return Network(
        "CIFAR-10", (3, 32, 32), "noise", on_arrays("unet", predict), lambda: predict, judges, slow=True
    )
