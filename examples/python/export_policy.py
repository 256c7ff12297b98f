import onnxruntime
import torch

import chardiff

PATH = torch.linspace(0, 1, 16)


def predict(x: torch.Tensor, level: chardiff.Level, goals: torch.Tensor) -> torch.Tensor:
    """Your network goes here. This is exact for 16 moves that head for a goal, give or take 0.1."""
    mean, variance = goals[:, :, None] * PATH, level.sigma**2 + 0.01 * level.alpha**2
    return mean + 0.01 * level.alpha / variance * (x - level.alpha * mean)


model = chardiff.Model(predict, (2, 16), predicts="x0", schedule=chardiff.Schedule.flow(), device="cpu")
torch.manual_seed(0)
calibration = chardiff.calibrate(model, steps=3, conditions=torch.randn(256, 2))

policy = chardiff.to_torch(model, calibration).eval()
noise, goals = torch.randn(4, 2, 16), torch.randn(4, 2)
any_batch = [{0: torch.export.Dim.DYNAMIC}] * 2
torch.onnx.export(
    policy,
    (noise, goals),
    "policy.onnx",
    dynamic_shapes=any_batch,
    output_names=["actions"],
    external_data=False,  # One file, with the weights in it.
)

session = onnxruntime.InferenceSession("policy.onnx")  # From here on, chardiff is not needed.
(actions,) = session.run(None, {"noise": noise.numpy(), "conditions": goals.numpy()})
