"""A pipeline as a model: it makes each call of its network, with its own guidance, time scale and packing."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from .. import _core
from .._core import Error, Grid, Query, SchedulerConfig
from .._model import Model
from . import _parts
from ._conditions import Conditions
from ._config import clipped_as, grid_of, level_at, read_config, set_timesteps, sigma_of, stock_copy
from ._layout import Layout
from ._plan import Plan
from ._stand_ins import Probe, StandIn, Stop, Survey
from ._text import Encoded, replayed

# Fewer would split the batches of a fit. Many more would not fit beside a large text encoder.
TEXT_GROUP = 16


def grid(pipeline: Any, steps: int, **arguments: Any) -> Grid:
    """The levels that a pipeline visits in a call with these arguments, which its config may not fix."""
    stock = stock_copy(getattr(pipeline.scheduler, "scheduler", pipeline.scheduler))
    config, stand_in = read_config(stock), StandIn(stock)
    PipelineModel(pipeline, stock, config, arguments)._call(stand_in, [0], {"num_inference_steps": steps})
    set_timesteps(stock, stand_in.asked)
    return grid_of(config, stock)


class PipelineModel:
    def __init__(
        self, pipeline: Any, scheduler: Any, config: SchedulerConfig, arguments: dict[str, Any]
    ) -> None:
        self._pipeline, self._scheduler, self._config = _parts.settled(pipeline), scheduler, config
        self._conditions, self._modules = Conditions(pipeline, arguments), _parts.modules(pipeline)
        self._processors: list[tuple[Any, Any]] = [
            (layer, layer.processor)
            for module in self._modules.values()
            for layer in module.modules()
            if hasattr(layer, "set_processor")
        ]
        accepted = _parts.keywords(pipeline)
        self._own = {"output_type": "latent"} if "output_type" in accepted else {}
        self._quiet = _parts.without_bars(pipeline)
        self._seeded = "generator" in accepted
        # Every step is asked for alone, so nothing may cut the loop short.
        whole = {"strength": 1.0, "denoising_start": None, "denoising_end": None}
        self._whole = {name: whole[name] for name in whole.keys() & accepted}
        self.any_size = bool(accepted & {"height", "image", "audio_length_in_s", "audio_end_in_s"})
        self.encodes_more = False  # Whether it encodes anything but in `encode_prompt`.
        self._by_text = self._conditions.has_text and hasattr(pipeline, "encode_prompt")
        self._alone: dict[int, list[Any]] = defaultdict(list)  # What the encoders gave for each condition.
        self._single = Encoded(1)
        self._texts: dict[int, tuple[Encoded, int]] = {}  # Each prompt's group, and its row there.
        self._idle: dict[tuple[str, int], Any] = {}  # Some answer of each network, for each size of batch.
        self._first: Survey | None = None
        self.states = 1  # How many its loop steps.

    def plan(self, changes: dict[str, Any]) -> tuple[Plan, Grid | None]:
        """Watches one call with these arguments. The grid is the stock one, if that runs only in part."""
        if getattr(_parts.main_network(self._pipeline), "is_cache_enabled", False):
            raise Error("the network reuses its answers between steps; call its disable_cache() first")
        survey = self._survey(changes)
        self.states = survey.states
        if survey.steps != changes["num_inference_steps"]:
            raise Error(
                f"steps is {changes['num_inference_steps']}, but the sigmas or timesteps make {survey.steps}"
            )
        if self._config.is_flow and not survey.follows_schedule:
            raise Error(
                "this pipeline cannot be calibrated: its timesteps are not proportional to its sigmas"
            )
        if self._first is None:
            self._first, self._whole = survey, changes | self._whole
            # Guidance in a share of the steps may act in none of a short run's.
            longer = {"num_inference_steps": min(16, self._scheduler.config.get("num_train_timesteps", 16))}
            self._require_same_answers(self._survey(self._whole | longer))

        time, state, answer = survey.calls[0]
        on_state, on_answer = _core.conversion(self._config.predicts, level_at(self._config, time))
        estimate = on_state * state.float() + on_answer * answer[:, : state.shape[1]].float()
        times = survey.timesteps.tolist()
        begin, end = times.index(time), times.index(survey.calls[-1][0]) + 1
        plan = Plan(
            survey.steps,
            Layout.guess(estimate, getattr(_parts.main_network(self._pipeline), "config", None)),
            survey.given,
            times[:begin],
            times[end:],
            not survey.timesteps.is_floating_point(),
            survey.scaled == state.shape[1:],
            survey.direct and not survey.scaled,
        )
        if not plan.before and not plan.after:
            return plan, None
        ratios = [level_at(self._config, time).ratio for time in times[begin : end + 1]]
        return plan, Grid.from_ratios(self._config.schedule, ratios if plan.after else [*ratios, 0])

    def model(self, plan: Plan, batch: int, condition: str) -> Model:
        layout, count = plan.layout, self._conditions.count

        def probes(x: torch.Tensor, query: Query) -> Iterator[tuple[list[int], Probe]]:
            conditions, groups = query.conditions or [0] * len(x), defaultdict(list)
            if self._by_text and batch > 1:
                self._encode(
                    [k for k in dict.fromkeys(conditions) if k not in self._texts], max(TEXT_GROUP, batch)
                )
            for row, k in enumerate(conditions):
                groups[self._texts.get(k, (None, 0))[0]].append(row)
            for text, rows in groups.items():
                for part in (rows[first : first + batch] for first in range(0, len(rows), batch)):
                    own = [conditions[row] for row in part]
                    encode = text.player([self._texts[k][1] for k in own]) if text else None
                    yield part, self._ask(layout.outward(x[part]), query.time, own, encode)

        def predict(x: torch.Tensor, query: Query) -> torch.Tensor:
            # The pipeline rounds the state to its own precision, and its answer is about that state.
            on_state, on_answer = _core.conversion(self._config.predicts, query)
            result = torch.empty_like(x)
            for part, probe in probes(x, query):
                state, answer = (layout.inward(each.float().cpu()) for each in (probe.state, probe.answer))
                result[part] = answer[:, : x.shape[1]] + on_state / on_answer * (state - x[part]).detach()
            return result

        model = Model(
            predict,
            layout.seen,
            predicts=self._config.predicts,
            schedule=self._config.schedule,
            device="cpu",
            condition=condition,
            conditions=count,
            integer_time=bool(plan.integer),
        )
        return clipped_as(self._config, model)

    def _survey(self, changes: dict[str, Any]) -> Survey:
        survey = Survey(self._scheduler, lambda time: sigma_of(self._config, level_at(self._config, time)))
        self._call(survey, [0], changes)
        if not survey.calls:
            raise Error(f"the pipeline takes no step of its scheduler with {changes}")
        return survey

    def _encode(self, indices: list[int], size: int) -> None:
        """Prompts that are first asked for together are mostly asked for together again."""
        for first in range(0, len(indices), size):
            group = [k for k in indices[first : first + size] if k not in self._texts]
            if not group:
                return
            # Rows are known by there being several, so no prompt is left to be encoded alone.
            others = [k for k in range(self._conditions.count) if k not in self._texts and k not in group]
            if len(group) == 1 or len(others) == 1:
                group += others[: 2 if len(others) == 2 else 1] or group * (len(group) == 1)
            text = Encoded(len(group), self._single)
            self._call(
                StandIn(self._scheduler), group, self._whole, text.recorder(self._pipeline.encode_prompt)
            )
            self._texts |= {k: (text, row) for row, k in enumerate(group)}

    def _ask(
        self, x: torch.Tensor, time: float, indices: Sequence[int], encode: Callable[..., Any] | None = None
    ) -> Probe:
        assert self._first is not None
        probe = Probe(self._scheduler, self._first, x, time)
        self._call(probe, indices, self._whole, encode)
        return probe

    def _require_same_answers(self, survey: Survey) -> None:
        for time, state, answer in survey.calls:
            again = self._ask(state[:1].float().cpu(), time, [0]).answer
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
        encode: Callable[..., Any] | None = None,
    ) -> None:
        """Runs a twin of the pipeline, which shares its networks, until the scheduler has what it wants."""
        kept = replayed(self._alone[indices[0]] if len(indices) == 1 and encode is None else [])

        def encoder(function: Any) -> Callable[..., Any]:
            def call(*arguments: Any, **options: Any) -> Any:
                self.encodes_more = True
                return function(*arguments, **options)

            return kept(call)

        def network(name: str, function: Any) -> Callable[..., Any]:
            def call(*arguments: Any, **options: Any) -> Any:
                key = name, len(indices)
                scheduler.network_called(arguments, options)
                if not scheduler.idle:
                    return function(*arguments, **options)
                if key not in self._idle:
                    self._idle[key] = function(*arguments, **options)
                return self._idle[key]

            return call

        parts: dict[str, Any] = {
            name: _parts.rerouted(
                module, functools.partial(network, name) if _parts.NETWORKS.fullmatch(name) else encoder
            )
            for name, module in self._modules.items()
        }
        if hasattr(self._pipeline, "encode_prompt"):
            parts["encode_prompt"] = encode or kept(self._pipeline.encode_prompt)
            if self._first is None:
                parts["encode_prompt"] = self._single.recorder(parts["encode_prompt"])
        pipeline = _parts.twin(self._pipeline, **parts, **self._quiet, scheduler=scheduler)
        seed = {"generator": torch.Generator().manual_seed(0)} if self._seeded else {}
        try:
            with contextlib.suppress(Stop), torch.no_grad():
                pipeline(**self._conditions.arguments(indices) | self._own | seed | changes)
        finally:
            # Some pipelines swap these for their loop, and a call that was cut short does not put them back.
            for layer, processor in self._processors:
                if layer.processor is not processor:
                    layer.set_processor(processor)
