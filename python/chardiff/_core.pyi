from collections.abc import Callable, Sequence
from typing import Literal, final

import numpy as np
from numpy.typing import NDArray

from ._arrays import FilePath, Floats
from ._model import Prediction
from ._stored import Reporter

class Error(ValueError): ...

def thread_count() -> int: ...
def set_thread_count(threads: int) -> None: ...

class Level:
    @property
    def alpha(self) -> float: ...
    @property
    def sigma(self) -> float: ...
    @property
    def time(self) -> float: ...
    @property
    def ratio(self) -> float: ...

class Query(Level):
    @property
    def first(self) -> int: ...
    @property
    def conditions(self) -> list[int]: ...

class Schedule:
    @staticmethod
    def discrete(
        betas: str = "linear",
        beta_start: float = 1e-4,
        beta_end: float = 0.02,
        timesteps: int = 1000,
        zero_terminal_snr: bool = False,
    ) -> Schedule: ...
    @staticmethod
    def from_betas(betas: Sequence[float] | Floats, zero_terminal_snr: bool = False) -> Schedule: ...
    @staticmethod
    def vp(betas: str = "linear", beta_min: float = 0.1, beta_max: float = 20) -> Schedule: ...
    @staticmethod
    def sub_vp(beta_min: float = 0.1, beta_max: float = 20) -> Schedule: ...
    @staticmethod
    def ve(sigma_min: float = 0.002, sigma_max: float = 80) -> Schedule: ...
    @staticmethod
    def flow(time_scale: float = 1) -> Schedule: ...
    def at_time(self, time: float) -> Level: ...
    def at_ratio(self, ratio: float) -> Level: ...

class Grid:
    def __init__(
        self,
        schedule: Schedule,
        steps: int = 20,
        spacing: str = "quadratic",
        *,
        sigma_max: float | None = None,
        sigma_min: float | None = None,
        rho: float = 7,
        shift: float = 1,
    ) -> None: ...
    @staticmethod
    def from_ratios(schedule: Schedule, ratios: Sequence[float] | Floats) -> Grid: ...
    @staticmethod
    def from_times(schedule: Schedule, times: Sequence[float] | Floats) -> Grid: ...
    @property
    def schedule(self) -> Schedule: ...
    @property
    def levels(self) -> list[Level]: ...
    @property
    def start_scale(self) -> float: ...
    @property
    def end_scale(self) -> float: ...
    @property
    def steps(self) -> int: ...
    def tail(self, strength: float) -> Grid: ...
    def snapped(self) -> Grid: ...

class Solver:
    def __init__(self, name: str, **settings: float) -> None: ...
    @property
    def name(self) -> str: ...
    @property
    def settings(self) -> dict[str, float]: ...

class Gradient:
    def __init__(
        self,
        form: Literal["moments", "exact", "tweedie", "published"] = "moments",
        *,
        strength: float | None = None,
        frequencies: int = 128,
    ) -> None: ...

class Score:
    @property
    def chf_distance(self) -> float: ...
    @property
    def sliced_w2(self) -> float: ...
    @property
    def off_share(self) -> float: ...
    @property
    def error(self) -> float: ...

class Validation:
    @property
    def kept(self) -> str: ...
    @property
    def before(self) -> Score: ...
    @property
    def after(self) -> Score: ...
    @property
    def chance(self) -> float: ...
    @property
    def plain(self) -> str: ...
    @property
    def worth(self) -> float: ...

# The rest is for the package's own use.

class Sampler:
    solver: Solver
    grid: Grid
    def __init__(self, solver: Solver, grid: Grid, /) -> None: ...
    def calls(self) -> list[Level]: ...

class ModelOptions:
    shape: list[int]
    schedule: Schedule
    id: str
    condition: str
    integer_time: bool
    def __init__(
        self,
        shape: Sequence[int],
        predicts: Prediction,
        schedule: Schedule,
        id: str,
        condition: str,
        integer_time: bool,
        learned_variance: bool,
        conditions: int,
        /,
    ) -> None: ...

class Component:
    def __init__(self, weight: float, mean: Floats, covariance: Floats, /) -> None: ...

def read_components(path: FilePath, /) -> list[Component]: ...

class SchedulerConfig:
    schedule: Schedule
    predicts: Prediction
    clipping: tuple[float, float] | None
    learned_variance: bool
    @staticmethod
    def parse(json: str, /) -> SchedulerConfig: ...
    def sampler(self, steps: int, eta: float | None) -> Sampler: ...

# The submodules float32 and float64 are alike, so one set of classes describes both.

class _Model:
    options: ModelOptions
    def denoise(self, x: Floats, level: Level, /) -> Floats: ...
    def clipped(self, limit: float, quantile: float, /) -> _Model: ...
    def chunked(self, rows: int, /) -> _Model: ...
    def with_condition(self, condition: str, /) -> _Model: ...
    def classifier_free(self, unconditional: _Model, scale: float, rescale: float, /) -> _Model: ...

class _Mixture:
    def model(self, schedule: Schedule, /) -> _Model: ...
    def draw(self, count: int, seed: int, /) -> Floats: ...
    def log_density(self, x: Floats, /) -> Floats: ...

class _Sketch:
    shape: list[int]
    condition: str
    def save(self, path: FilePath, /) -> None: ...

class _Calibration:
    model: ModelOptions
    sampler: Sampler
    validation: Validation
    model_evaluations: int
    has_clusters: bool
    moves_start: bool
    def require_model(self, options: ModelOptions, /) -> None: ...
    def require_sampler(self, sampler: Sampler, /) -> None: ...
    def start(self, noise: Floats, /) -> None: ...
    def apply(self, x: Floats, step: int, /) -> None: ...
    def save(self, path: FilePath, /) -> None: ...

class _Stepper:
    done: bool
    step: int
    def prepare(self, x: Floats, /) -> Level: ...
    def advance(self, x: Floats, output: Floats, /) -> bool: ...
    def advance_with(self, x: Floats, model: _Model, /) -> bool: ...

@final
class _Engine:
    def callable_model(
        self,
        predict: Callable[[Floats, Query], Floats],
        options: ModelOptions,
        pullback: Callable[[Floats, Query, Floats], Floats] | None,
        /,
    ) -> _Model: ...
    def mixture(self, components: list[Component], /) -> _Mixture: ...
    def run(
        self,
        model: _Model,
        sampler: Sampler,
        calibration: _Calibration | None,
        guide: Gradient | None,
        count: int,
        seed: int,
        first: int,
        start: Floats | None,
        data: Floats | None,
        observer: Callable[[int, Level, Floats, Floats], bool] | None,
        measure_drift: bool,
        /,
    ) -> tuple[Floats, list[tuple[Level, float]]]: ...
    def invert(self, model: _Model, sampler: Sampler, data: Floats, /) -> Floats: ...
    def stepper(
        self,
        sampler: Sampler,
        predicts: Prediction,
        seed: int,
        first: int,
        noise: Callable[[int], Floats] | None,
        /,
    ) -> _Stepper: ...
    def load_sketch(self, path: FilePath, /) -> _Sketch: ...
    def sketch_array(
        self, data: Floats, shape: Sequence[int], condition: str, seed: int, progress: Reporter | None, /
    ) -> _Sketch: ...
    def sketch_file(
        self, path: FilePath, condition: str, seed: int, progress: Reporter | None, /
    ) -> _Sketch: ...
    def load_calibration(self, path: FilePath, /) -> _Calibration: ...
    def calibrate(
        self,
        model: _Model,
        sketch: _Sketch | None,
        steps: int,
        solver: Solver | None,
        grid: Grid | None,
        count: int,
        batch: int,
        seed: int,
        validate: bool,
        start: bool,
        refine: bool,
        progress: Reporter | None,
        /,
    ) -> _Calibration: ...
    def ecf(self, x: Floats, u: Floats, /) -> NDArray[np.complex128]: ...
    def chf_distance(self, x: Floats, u: Floats, target: NDArray[np.complex128], /) -> float: ...
    def chf_distance_gradient(self, x: Floats, u: Floats, target: NDArray[np.complex128], /) -> Floats: ...
    def sliced_wasserstein(self, a: Floats, b: Floats, directions: int, seed: int, /) -> float: ...
    def frechet_distance(self, a: Floats, b: Floats, /) -> float: ...
    def precision_recall(self, a: Floats, b: Floats, neighbours: int, /) -> tuple[float, float]: ...
    def two_sample_test(
        self, a: Floats, b: Floats, frequencies: int, permutations: int, seed: int, /
    ) -> tuple[float, float, float]: ...

float32: _Engine
float64: _Engine
