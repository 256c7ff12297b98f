"""A pipeline as a model: it makes each call of its network, with its own guidance, time scale and packing."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import _core
from .._core import Error, Grid, Query, SchedulerConfig
from .._model import Model
from . import _frames, _identity
from ._conditions import Conditions
from ._config import clipped_as, level_at, sigma_of
from ._layout import Layout
from ._plan import Plan
from ._report import Tally
from ._stand_ins import Probe, StandIn, Stop, Survey
from ._text import Encoded

# Fewer would split the batches of a fit. Many more would not fit beside a large text encoder.
TEXT_GROUP = 16


def _player(text: Encoded | None, rows: list[int]) -> Callable[..., Any] | None:
    return None if text is None else text.player(rows)


class PipelineModel:
    def __init__(
        self, pipeline: Any, scheduler: Any, config: SchedulerConfig, arguments: dict[str, Any]
    ) -> None:
        self._pipeline, self._scheduler, self._config = pipeline, scheduler, config
        self._accepted = _frames.keywords(pipeline)
        self._network = _identity.network_of(pipeline)
        self._conditions = Conditions(pipeline, arguments)
        self._processors: list[tuple[Any, Any]] = [
            (layer, layer.processor)
            for network in _identity.networks_of(pipeline).values()
            for layer in network.modules()
            if hasattr(layer, "set_processor")
        ]
        self._encodes = self._conditions.has_text and hasattr(pipeline, "encode_prompt")
        self._single: Encoded | None = None
        self._first: tuple[Survey, dict[str, Any]] | None = None
        if getattr(self._network, "is_cache_enabled", False):
            raise Error("the network reuses its answers between steps; call its disable_cache() first")

    def plan(self, changes: dict[str, Any]) -> tuple[Plan, Grid | None]:
        """Watches one call with these arguments. The grid is the stock one, if that runs only in part."""
        survey = Survey(self._scheduler, lambda time: sigma_of(self._config, level_at(self._config, time)))
        if self._single is None and self._encodes:
            self._single = Encoded(1)
            self._call(survey, [0], changes, self._single.recorder(self._pipeline.encode_prompt))
        else:
            self._call(survey, [0], changes, _player(self._single, [0]))
        if not survey.calls:
            raise Error(f"the pipeline takes no step with {changes}")
        if survey.steps != changes["num_inference_steps"]:
            raise Error(
                f"steps is {changes['num_inference_steps']}, but the sigmas or timesteps make {survey.steps}"
            )
        if self._config.is_flow and not survey.follows_schedule:
            raise Error(
                "this pipeline cannot be calibrated: its timesteps are not proportional to its sigmas"
            )
        # Every step is asked for alone, so nothing may cut the loop short.
        whole = {"strength": 1.0, "denoising_start": None, "denoising_end": None}
        self._first = self._first or (
            survey,
            changes | {name: whole[name] for name in whole.keys() & self._accepted},
        )
        self._require_same_answers(survey)

        shape, times = tuple(survey.calls[0][1].shape[1:]), survey.timesteps.tolist()
        begin, end = times.index(survey.calls[0][0]), times.index(survey.calls[-1][0]) + 1
        plan = Plan(
            survey.steps,
            Layout.guess(shape, getattr(self._network, "config", None), survey.settings),
            survey.settings,
            {
                name: _identity.describe(network)
                for name, network in _identity.networks_of(self._pipeline).items()
            },
            survey.part,
            survey.given,
            times[:begin],
            times[end:],
            not survey.timesteps.is_floating_point(),
            survey.scaled == shape,
            survey.noise_name,
        )
        if not plan.before and not plan.after:
            return plan, None
        ratios = [level_at(self._config, time).ratio for time in times[begin : end + 1]]
        return plan, Grid.from_ratios(self._config.schedule, ratios if plan.after else [*ratios, 0])

    def model(self, plan: Plan, runs: int, batch: int, condition: str, tally: Tally) -> Model:
        """Under as many of the conditions, evenly spread, as there are runs."""
        count = min(self._conditions.count, runs)
        chosen = [k * self._conditions.count // count for k in range(count)] or [0]
        size = max(TEXT_GROUP, batch) if self._encodes else len(chosen)
        texts = [self._encode(chosen[first : first + size]) for first in range(0, len(chosen), size)]
        self._pipeline.maybe_free_model_hooks()

        def predict(x: torch.Tensor, query: Query) -> torch.Tensor:
            conditions, groups = query.conditions or [0] * len(x), defaultdict(list)
            for row, k in enumerate(conditions):
                groups[k // size].append(row)
            # The pipeline rounds the state to its own precision, and its answer is about that state.
            on_state, on_answer = _core.conversion(self._config.predicts, query)
            result = torch.empty_like(x)
            for group, rows in groups.items():
                for part in (rows[first : first + batch] for first in range(0, len(rows), batch)):
                    own, text = [conditions[row] for row in part], texts[group]
                    probe = self._ask(
                        plan.layout.outward(x[part]),
                        query.time,
                        [chosen[k] for k in own],
                        _player(text, [k % size for k in own]),
                    )
                    state, answer = (
                        plan.layout.inward(each.float().cpu()) for each in (probe.state, probe.answer)
                    )
                    result[part] = answer[:, : x.shape[1]] + on_state / on_answer * (state - x[part])
            tally.evaluations += len(x)
            return result

        model = Model(
            predict,
            plan.layout.seen,
            predicts=self._config.predicts,
            schedule=self._config.schedule,
            device="cpu",
            condition=condition,
            conditions=count,
            integer_time=bool(plan.integer),
        )
        return clipped_as(self._config, model)

    def _encode(self, indices: list[int]) -> Encoded | None:
        if self._single is None:
            return None
        assert self._first is not None
        indices = indices * 2 if len(indices) == 1 else indices  # Rows are known by there being several.
        text = Encoded(len(indices), self._single)
        self._call(
            StandIn(self._scheduler), indices, self._first[1], text.recorder(self._pipeline.encode_prompt)
        )
        return text

    def _ask(
        self, x: torch.Tensor, time: float, indices: Sequence[int], encode: Callable[..., Any] | None
    ) -> Probe:
        assert self._first is not None
        probe = Probe(self._scheduler, self._first[0], x, time)
        self._call(probe, indices, self._first[1], encode)
        return probe

    def _require_same_answers(self, survey: Survey) -> None:
        for time, state, answer in survey.calls:
            again = self._ask(state[:1].float().cpu(), time, [0], _player(self._single, [0])).answer
            if (again.float() - answer[:1].float()).norm() > 0.02 * answer[:1].float().norm():
                raise Error(
                    f"this call cannot be calibrated: at timestep {time:g}, the pipeline's answer depends on "
                    "more than the state and the timestep. Turn off guidance that goes by the step's number, "
                    "callbacks that change the prompt, caches and dropout"
                )

    def _call(
        self,
        scheduler: StandIn,
        indices: Sequence[int],
        changes: dict[str, Any],
        encode: Callable[..., Any] | None,
    ) -> None:
        pipeline = copy.copy(self._pipeline)  # It shares the networks, and the user's own is left as it was.
        vars(pipeline).update(scheduler=scheduler, _progress_bar_config={"disable": True})
        if encode is not None:
            pipeline.encode_prompt = encode
        own = {"generator": torch.Generator().manual_seed(0), "output_type": "latent"}
        arguments = {name: own[name] for name in own.keys() & self._accepted}
        try:
            with contextlib.suppress(Stop):
                pipeline(**self._conditions.arguments(indices) | arguments | changes)
        finally:
            # Some pipelines swap these for their loop, and a call that was cut short does not put them back.
            for layer, processor in self._processors:
                if layer.processor is not processor:
                    layer.set_processor(processor)
