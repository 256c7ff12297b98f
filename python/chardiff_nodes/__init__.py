"""chardiff's nodes for ComfyUI. Put this folder in `custom_nodes`, and the chardiff package in its Python."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import comfy.utils
import folder_paths
import torch

import chardiff
from chardiff import _calibration, _core, k_diffusion
from chardiff._prompts import PROMPTS

CALIBRATION, FOLDER = "CHARDIFF_CALIBRATION", "chardiff"
folder_paths.add_model_folder_path(FOLDER, str(Path(folder_paths.models_dir, FOLDER)))


def _number(default: float, least: float, most: float, tooltip: str = "") -> tuple[str, dict[str, Any]]:
    options = {"default": default, "min": least, "max": most, "tooltip": tooltip}
    return ("INT", options) if isinstance(default, int) else ("FLOAT", options | {"step": 0.01})


class Calibrate:
    DESCRIPTION = (
        "Fits a short run to the model's own long runs. It serves other prompts, sizes, cfg and LoRAs."
    )
    CATEGORY, FUNCTION = "chardiff", "run"
    RETURN_TYPES, RETURN_NAMES = (CALIBRATION, "STRING"), ("calibration", "report")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        lines = "One on each line, as varied as those that you will use. If there are none, built-in ones."
        return {
            "required": {
                "model": ("MODEL",),
                "clip": ("CLIP",),
                "negative": ("CONDITIONING",),
                "latent": ("LATENT", {"tooltip": "Only its size is used."}),
                "prompts": ("STRING", {"multiline": True, "default": "", "tooltip": lines}),
                "steps": _number(10, 1, 32),
                "cfg": _number(4.0, 0, 100),
                "denoise": _number(1.0, 0.01, 1, "Below 1, it is for image-to-image at this strength."),
                "long_runs": _number(32, 8, 1024, "Time and quality both grow with this."),
            },
            "optional": {
                "like": ("CONDITIONING", {"tooltip": "Each prompt gets its extras, such as Flux's guidance."})
            },
        }

    def run(
        self,
        model: Any,
        clip: Any,
        negative: Any,
        latent: Mapping[str, Any],
        prompts: str,
        steps: int,
        cfg: float,
        denoise: float,
        long_runs: int,
        like: Any = None,
    ) -> tuple[chardiff.Calibration, str]:
        if latent["samples"].is_nested:
            raise chardiff.Error("a latent of several parts, such as video with audio, cannot be calibrated")
        ratios = (latent.get(f"downscale_ratio_{name}") for name in ("spacial", "temporal"))
        empty = comfy.sample.fix_empty_latent_channels(
            model, torch.zeros_like(latent["samples"][:1]), *ratios
        )
        texts = [line.strip() for line in prompts.splitlines() if line.strip()] or PROMPTS
        conds = {"negative": negative}
        for index, text in enumerate(texts):
            comfy.model_management.throw_exception_if_processing_interrupted()
            parts = clip.encode_from_tokens_scheduled(clip.tokenize(text))
            conds[f"prompt {index}"] = [
                [tensor, {**(like[0][1] if like else {}), **own}] for tensor, own in parts
            ]
        guider = comfy.samplers.CFGGuider(model)
        guider.inner_set_conds(conds)
        guider.set_cfg(cfg)
        sampling = model.get_model_object("model_sampling")
        sigmas = comfy.samplers.calculate_sigmas(sampling, "simple", int(steps / denoise))[-steps - 1 :]
        made: list[chardiff.Calibration] = []

        # ComfyUI loads the model and prepares the conditions only around a sampler, so this poses as one.
        def fit(
            wrapper: Any, x: torch.Tensor, _: Any, extra_args: dict[str, Any], **others: Any
        ) -> torch.Tensor:
            schedule = k_diffusion._schedule_of(sampling)
            prompted = _prompted(wrapper, x, extra_args, len(texts), schedule)
            made.append(_calibrate(prompted, steps, long_runs, sigmas.tolist() if denoise < 1 else None))
            return x

        guider.sample(empty, empty, comfy.samplers.KSAMPLER(fit), sigmas, disable_pbar=True, seed=0)
        return made[0], str(made[0].validation)


def _prompted(
    wrapper: Any, like: torch.Tensor, extra: dict[str, Any], prompts: int, schedule: chardiff.Schedule
) -> chardiff.Model:
    """A guider has one prompt at a time, so each sample's own is swapped in."""
    conds = wrapper.inner_model.conds

    def denoise(x: torch.Tensor, query: chardiff.Query) -> torch.Tensor:
        conds["positive"] = conds[f"prompt {query.conditions[0]}"]
        clean: torch.Tensor = wrapper(*k_diffusion._arguments(x, query, schedule.is_flow), **extra)
        return clean

    return chardiff.Model(
        denoise,
        like.shape[1:],
        predicts="x0",
        schedule=schedule,
        device=like.device,
        batch=1,
        conditions=prompts,
    )


def _calibrate(
    model: chardiff.Model, steps: int, long_runs: int, part_way: list[float] | None
) -> chardiff.Calibration:
    bar = comfy.utils.ProgressBar(1000)

    def report(stage: str, share: float) -> None:
        comfy.model_management.throw_exception_if_processing_interrupted()
        bar.update_absolute(round(1000 * share))

    outline = _core.RunOutline(steps)
    if part_way:
        ratios = [sigma / max(1 - sigma, 1e-4) if model.schedule.is_flow else sigma for sigma in part_way]
        outline = _core.RunOutline(steps, None, chardiff.Grid.from_ratios(model.schedule, ratios), True)
    options = _calibration.make_options(long_runs, 1, 0, any_size=True)
    return _calibration.calibrate_each(model, [outline], None, options, None, report)[0]


class Sampler:
    DESCRIPTION = "For SamplerCustom. With other sigmas than its own, it may take plain UniPC steps."
    CATEGORY, FUNCTION = "chardiff", "run"
    RETURN_TYPES = ("SAMPLER", "SIGMAS")

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"calibration": (CALIBRATION,)}}

    def run(self, calibration: chardiff.Calibration) -> tuple[Any, torch.Tensor]:
        return comfy.samplers.KSAMPLER(k_diffusion.sampler(calibration)), k_diffusion.sigmas(calibration)


class Save:
    DESCRIPTION = "Writes a numbered file in models/chardiff."
    CATEGORY, FUNCTION, OUTPUT_NODE = "chardiff", "run", True
    RETURN_TYPES = ()

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {
            "required": {"calibration": (CALIBRATION,), "filename_prefix": ("STRING", {"default": "fitted"})}
        }

    def run(self, calibration: chardiff.Calibration, filename_prefix: str) -> tuple[()]:
        root = folder_paths.get_folder_paths(FOLDER)[0]
        folder, name, number, *_ = folder_paths.get_save_image_path(filename_prefix, root)
        calibration.save(Path(folder, f"{name}_{number:05}_.safetensors"))
        return ()


class Load:
    DESCRIPTION = "Reads a calibration from models/chardiff, whichever interface made it."
    CATEGORY, FUNCTION = "chardiff", "run"
    RETURN_TYPES = (CALIBRATION,)

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"name": (folder_paths.get_filename_list(FOLDER),)}}

    @classmethod
    def IS_CHANGED(cls, name: str) -> int:
        return Path(folder_paths.get_full_path_or_raise(FOLDER, name)).stat().st_mtime_ns

    def run(self, name: str) -> tuple[chardiff.Calibration]:
        return (chardiff.Calibration.load(folder_paths.get_full_path_or_raise(FOLDER, name)),)


NODE_CLASS_MAPPINGS = {f"Chardiff{node.__name__}": node for node in (Calibrate, Sampler, Save, Load)}
NODE_DISPLAY_NAME_MAPPINGS = {
    name: f"chardiff: {node.__name__}" for name, node in NODE_CLASS_MAPPINGS.items()
}
