"""Records runs of diffusers 0.44.0 for tests/library/diffusers_parity.cpp.

python make.py runs.json                the committed fixtures
python make.py sweep.json --count 5000  a wider sweep; set CHARDIFF_RUNS=sweep.json to test against it
"""

import argparse
import json
import math
import random
import warnings
from collections import Counter
from pathlib import Path
from typing import Any
from unittest import mock

import diffusers
import numpy
import torch

Config = dict[str, Any]
SHAPE = (1, 3, 2, 2)

LATENT = {"beta_schedule": "scaled_linear", "beta_start": 0.00085, "beta_end": 0.012}
COSINE = {"beta_schedule": "squaredcos_cap_v2"}
ZERO_SNR = {"rescale_betas_zero_snr": True, "prediction_type": "v_prediction"}
THRESHOLD = {"thresholding": True, "dynamic_thresholding_ratio": 0.8, "sample_max_value": 1.5}
KARRAS = {"use_karras_sigmas": True}


def each(key: str, *values: Any) -> list[Config]:
    return [{key: value} for value in values]


# A config takes at most one entry from each list of its class.
BETAS: list[Config] = [
    LATENT,
    LATENT,
    COSINE,
    {"num_train_timesteps": 400, "beta_end": 0.04},
    {"num_train_timesteps": 60, "trained_betas": [round(0.002 + 0.003 * i, 3) for i in range(60)]},
]
TABLE: list[list[Config]] = [
    BETAS,
    [*each("prediction_type", "v_prediction", "v_prediction", "sample"), ZERO_SNR],
    each("timestep_spacing", "linspace", "leading", "trailing"),
    each("steps_offset", 1),
]
CLIPS: list[Config] = [{"clip_sample": False}, {"clip_sample": True, "clip_sample_range": 1.3}, THRESHOLD]
CURVES: list[Config] = [KARRAS, {"use_exponential_sigmas": True}, {"use_beta_sigmas": True}]
BOUNDED: list[Config] = [*CURVES, {**KARRAS, "sigma_min": 0.1, "sigma_max": 10.0}]
FLOWS: list[Config] = [
    {"use_flow_sigmas": True, "prediction_type": "flow_prediction", "flow_shift": s} for s in (1.0, 3.0)
]
FINAL = each("final_sigmas_type", "sigma_min")
ALPHA = each("set_alpha_to_one", True, False)
MULTISTEP: list[list[Config]] = [
    *TABLE,
    [THRESHOLD],
    FINAL,
    each("solver_order", 1, 3, 3),
    each("lower_order_final", False),
    each("solver_type", "heun", "bh1"),
]
EDM: list[list[Config]] = [
    [{"sigma_data": 0.8}, {"sigma_data": 1.0, "prediction_type": "v_prediction"}],
    [{"sigma_min": 0.02, "sigma_max": 30.0}],
    each("sigma_schedule", "exponential"),
    each("rho", 3.0),
]
CLASSES: dict[str, list[list[Config]]] = {
    "DDPMScheduler": [
        *TABLE,
        CLIPS,
        each("beta_schedule", "sigmoid", "linear", "laplace"),
        each("variance_type", "fixed_small_log", "fixed_large", "learned", "learned_range"),
    ],
    "DDIMScheduler": [*TABLE, CLIPS, ALPHA],
    "PNDMScheduler": [*TABLE, ALPHA, each("skip_prk_steps", True)],
    "EulerDiscreteScheduler": [*TABLE, BOUNDED, FINAL, each("timestep_type", "continuous")],
    "EulerAncestralDiscreteScheduler": TABLE,
    "HeunDiscreteScheduler": [*TABLE, BOUNDED, CLIPS, each("beta_schedule", "exp", "linear")],
    "DPMSolverMultistepScheduler": [
        *MULTISTEP,
        [*BOUNDED, *FLOWS, {"use_lu_lambdas": True}],
        each("algorithm_type", "sde-dpmsolver++", "deis"),
        each("euler_at_final", True),
        each("lambda_min_clipped", -5.1, -math.inf),
        each("variance_type", None, "fixed_small"),
    ],
    "UniPCMultistepScheduler": [
        *MULTISTEP,
        [*BOUNDED, *FLOWS, {**FLOWS[1], "shift_terminal": 0.1}, {**FLOWS[0], **BOUNDED[-1]}],
        each("disable_corrector", [], [0], [0, 1]),
    ],
    "CogVideoXDDIMScheduler": [*TABLE, ALPHA, each("snr_shift_scale", 1.0, 2.0)],
    "LCMScheduler": [
        *TABLE[:2],
        CLIPS,
        each("original_inference_steps", 30, 60),
        each("timestep_scaling", 20.0),
    ],
    "EDMEulerScheduler": [*EDM, FINAL],
    "EDMDPMSolverMultistepScheduler": [
        *EDM,
        *MULTISTEP[len(TABLE) :],
        each("algorithm_type", "sde-dpmsolver++"),
    ],
    "FlowMatchEulerDiscreteScheduler": [
        each("shift", 3.0, 0.7),
        each("shift_terminal", 0.1),
        each("num_train_timesteps", 400),
        each("stochastic_sampling", True),
        CURVES,
    ],
}


def noise(draw: int) -> torch.Tensor:
    """Stands in for normal noise. Draw 0 is the start, and step k uses draw k + 1."""
    index = torch.arange(math.prod(SHAPE), dtype=torch.float64)
    return (1.4 * torch.sin(1 + 2.3 * index + 0.9 * draw * (index + 1))).float().reshape(SHAPE)


def network(x: torch.Tensor, time: float, alpha: float, sigma: float, predicts: str) -> torch.Tensor:
    """A nonlinear denoiser that depends on its time input, and leaves [-1, 1] so that clipping matters."""
    x = x.double()
    index = torch.arange(x.numel(), dtype=torch.float64).reshape(SHAPE)
    clean = 1.6 * torch.tanh(0.6 * alpha * x + 0.4 * torch.sin(index + time / 200))
    epsilon = (x - alpha * clean) / sigma
    outputs = {"epsilon": epsilon, "sample": clean, "v_prediction": alpha * epsilon - sigma * clean}
    if predicts == "edm":
        signal = 1 - sigma**2
        return (alpha * clean - signal * x) / (sigma * math.sqrt(signal))
    return outputs.get(predicts, epsilon - clean)


def is_flow(scheduler: Any) -> bool:
    return not hasattr(scheduler, "scale_model_input")


def level(scheduler: Any, call: int, time: float) -> tuple[float, float]:
    if not hasattr(scheduler, "sigmas"):
        signal = float(scheduler.alphas_cumprod[int(time)])
        return math.sqrt(signal), math.sqrt(1 - signal)
    sigma = float(scheduler.sigmas[call])
    if is_flow(scheduler) or scheduler.config.get("use_flow_sigmas"):
        return 1 - sigma, sigma
    length = math.hypot(scheduler.config.get("sigma_data", 1), sigma)
    return 1 / length, sigma / length


def has_known_bug(scheduler: Any, steps: int) -> bool:
    """Whether the run meets a row of the table of differences in docs/configs.md."""
    config = scheduler.config
    times = scheduler.timesteps.tolist()
    table = config.num_train_timesteps
    spacing = config.get("timestep_spacing")
    if steps >= table - 2 or (spacing == "trailing" and len(numpy.arange(table, 0, -table / steps)) > steps):
        return True
    if (
        isinstance(scheduler, diffusers.DDPMScheduler)
        and times[-1] > 0
        and "small" not in config.variance_type
    ):
        return True
    if times[-1] * config.get("timestep_scaling", 0) < 50 and "timestep_scaling" in config:
        return True
    if steps == 1:
        if "sigma_data" in config:
            return bool(config.sigma_schedule == "exponential")
        return bool(times[0] < table - 1 and spacing != "trailing")
    if isinstance(
        scheduler, diffusers.DDIMScheduler | diffusers.CogVideoXDDIMScheduler | diffusers.PNDMScheduler
    ):
        return bool(spacing == "linspace" or (spacing == "trailing" and table % steps > 0))
    if config.get("algorithm_type") == "sde-dpmsolver++" and config.solver_order == 3:
        return True
    if hasattr(scheduler, "sigmas") and scheduler.sigmas[-1] > 1.001 * scheduler.sigmas[-2]:
        return True
    return bool(times[0] == times[1] or times[-1] == -1 or len(times) < steps)


def prepare(config: Config, steps: int) -> Any:
    scheduler = getattr(diffusers, config["_class_name"]).from_config(config)
    if is_flow(scheduler):
        # Undo the first of the flow class's two shifts.
        scheduler.sigma_min = 1 / scheduler.config.num_train_timesteps
    scheduler.set_timesteps(steps)
    return scheduler


def run(scheduler: Any, eta: float | None, jitter: float = 0) -> torch.Tensor:
    """The sample. `jitter` is a relative change of the start and of each output."""
    start = noise(0) * (1 + jitter)
    flow = is_flow(scheduler)
    x = start if flow else start * scheduler.init_noise_sigma
    for call, time in enumerate(scheduler.timesteps):
        given = x if flow else scheduler.scale_model_input(x, time)
        predicts = "flow" if flow else scheduler.config.prediction_type
        if predicts == "epsilon" and "sigma_data" in scheduler.config:
            predicts = "edm"
        output = network(given, float(time), *level(scheduler, call, float(time)), predicts)
        if str(scheduler.config.get("variance_type")).startswith("learned"):
            output = torch.cat([output, 0.05 + 0.04 * torch.sin(given.double())], dim=1)
        draw = mock.Mock(return_value=noise(call + 1))
        with mock.patch.multiple(torch, randn=draw, randn_like=draw):
            x = scheduler.step(
                (output * (1 + jitter)).float(), time, x, **({} if eta is None else {"eta": eta})
            ).prev_sample
    return x


def record(config: Config, steps: int, eta: float | None) -> Config | str:
    """The model's times and the state after the run, or why diffusers is no oracle for it."""
    try:
        scheduler = prepare(config, steps)
        if has_known_bug(scheduler, steps):
            return "meets a listed difference"
        x = run(scheduler, eta)
    except (ValueError, IndexError, NotImplementedError, torch.linalg.LinAlgError):
        return "diffusers raises an error"
    if not x.isfinite().all():
        return "diffusers gives NaN"
    if (run(prepare(config, steps), eta, 2**-23) - x).norm() > 3e-5 * x.norm():
        return "one unit of float32 rounding moves diffusers by over 3e-5"
    return {
        "config": json.dumps(config, separators=(",", ":")).replace('"', "'"),
        "steps": steps,
        "eta": eta,
        "times": [float(f"{time:.6g}") for time in scheduler.timesteps.tolist()],
        "sample": [float(f"{value:.7g}") for value in x.flatten().tolist()],
    }


def draw_run(name: str, generator: random.Random, most_steps: int) -> Config | str:
    config: Config = {"_class_name": name}
    for choices in CLASSES[name]:
        if generator.random() < 0.6:
            config.update(generator.choice(choices))
    if config.get("prediction_type") != "v_prediction":
        config.pop("rescale_betas_zero_snr", None)
    steps = generator.choice([1, 2, 3, 4, 5, 8, 10, 20, 25] + [generator.randint(2, most_steps)] * 5)
    eta = generator.choice([None, 0.4, 1.0]) if name == "DDIMScheduler" else None
    return record(config, steps, eta)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=420)
    parser.add_argument("--most-steps", type=int, default=30)
    parser.add_argument("--seed", type=int, default=4)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    diffusers.logging.set_verbosity_error()
    torch.set_num_threads(1)
    generator = random.Random(arguments.seed)
    # Classes with more settings get more runs.
    names = [name for name, lists in CLASSES.items() for _ in range(len(lists) - 3)]
    runs: list[str] = []
    skipped: Counter[str] = Counter()
    while len(runs) < arguments.count:
        result = draw_run(names[len(runs) % len(names)], generator, arguments.most_steps)
        if isinstance(result, str):
            skipped[result] += 1
        else:
            runs.append(json.dumps(result, separators=(",", ":")))
    print("skipped:", dict(skipped))
    arguments.out.write_text("[\n" + ",\n".join(runs) + "\n]\n")


if __name__ == "__main__":
    main()
