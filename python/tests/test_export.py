"""`to_torch`, and tracing of the other loops."""

import numpy as np
import onnxruntime
import pytest
import torch

import chardiff

SHAPE = (2, 4, 6)


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.mean = torch.nn.Linear(3, 48)

    def forward(self, x, alpha, sigma, rows):
        mean = 0 if rows is None else 0.2 * self.mean(rows).reshape(x.shape)
        y, variance = x - alpha * mean, sigma**2 + 0.09 * alpha**2
        return sigma * (y - alpha * 0.6 * torch.tanh(0.6 * alpha * y / variance)) / variance


def make(network):
    def predict(x, level, rows=None):
        return network(x, level.alpha, level.sigma, rows)

    return chardiff.Model(predict, SHAPE, device="cpu")


def inputs(count):
    generator = torch.Generator().manual_seed(count)
    return torch.randn(count, *SHAPE, generator=generator), torch.randn(count, 3, generator=generator)


def agrees(actual, model, calibration, noise, rows=None):
    expected = chardiff.sample(model, start=noise, conditions=rows, calibration=calibration)
    np.testing.assert_allclose(torch.as_tensor(actual).detach(), expected, atol=1e-3)


@pytest.fixture(scope="module")
def guided():
    network = Network()
    model = make(network).classifier_free(make(network), 2, 0.5).clipped(1.5, 0.9)
    calibration = chardiff.calibrate(model, steps=3, conditions=inputs(64)[1], count=64)
    assert calibration.solver.name == "fitted"
    return model, calibration, chardiff.to_torch(model, calibration)


def test_it_compiles_whole_and_exports(guided):
    model, calibration, module = guided
    assert [name for name, _ in module.named_parameters()] == [
        "networks.0.mean.weight",
        "networks.0.mean.bias",
    ]
    batch = torch.export.Dim("batch")
    program = torch.export.export(module, inputs(4), dynamic_shapes=[{0: batch}] * 2).module()
    for run in (module, torch.compile(module, fullgraph=True, backend="aot_eager"), program):
        agrees(run(*inputs(7)), model, calibration, *inputs(7))


def test_onnx_runtime_agrees_at_any_batch(guided, tmp_path):
    model, calibration, module = guided
    batch = torch.export.Dim("batch")
    torch.onnx.export(
        module, inputs(4), tmp_path / "run.onnx", dynamic_shapes=[{0: batch}] * 2, verbose=False
    )
    session = onnxruntime.InferenceSession(tmp_path / "run.onnx")
    for noise, rows in (inputs(1), inputs(9)):
        agrees(
            session.run(None, {"noise": noise.numpy(), "conditions": rows.numpy()})[0],
            model,
            calibration,
            noise,
            rows,
        )


@pytest.mark.parametrize("solver", [None, "unipc-2", "ddim"])
def test_it_needs_no_conditions_and_keeps_its_tables_in_full_precision(solver):
    model, noise = make(Network()).clipped(), inputs(5)[0]
    calibration = chardiff.calibrate(model, steps=4, solver=solver, count=32)
    module = chardiff.to_torch(model, calibration)
    agrees(module.half()(noise), model, calibration, noise)
    assert module.to("meta")(noise.to("meta", torch.float16)).dtype == torch.float16


def test_what_is_no_one_graph_is_refused(guided, plane, plane_calibration):
    with pytest.raises(chardiff.Error, match="device="):
        chardiff.to_torch(plane.model(), plane_calibration)
    model = make(Network())
    with pytest.raises(chardiff.Error, match="deterministic"):
        chardiff.to_torch(model, chardiff.calibrate(model, steps=2, solver="heun", count=8, validate=False))
    with pytest.raises(chardiff.Error, match="a sample has"):
        guided[2](torch.zeros(1, 48))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("loop", ["start", "stepper", "sample"])
def test_a_loop_outside_torch_is_not_traced_into_a_wrong_graph(guided, loop, tmp_path):
    model, calibration, _ = guided

    class Loop(torch.nn.Module):
        def forward(self, noise):
            x = noise.clone()
            if loop == "start":
                calibration.start(x)
            elif loop == "stepper":
                chardiff.Stepper("ddim", calibration.grid).advance(x, x)
            else:
                x = torch.as_tensor(chardiff.sample(model, start=x))
            return x

    with pytest.raises(chardiff.Error, match="cannot be traced"):
        torch.onnx.export(Loop(), inputs(2)[:1], tmp_path / "loop.onnx", dynamo=False)
