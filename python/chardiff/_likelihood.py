"""The density that a model gives to data."""

from typing import Any

from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Floats
from ._model import Model, require_model
from ._progress import Reporter, reporting


def log_likelihood(
    model: Model,
    x: ArrayLike,
    *,
    conditions: Any = None,
    tolerance: float = 1e-4,
    probes: int | None = None,
    seed: int = 0,
    progress: Reporter | bool | None = None,
) -> Floats:
    """The log density of each sample under the model's probability flow, in nats.

    Args:
        conditions: As in `sample`.
        tolerance: The error that one step may add to a sample, as a share of its size.
        probes: The random probes that estimate the trace of the model's Jacobian. With as many as a sample
            has values, the trace is exact. By default it is exact up to 64 values, and takes 4 above that.
        seed: Of the probes.
    """
    require_model(model)
    rows = model._rows(x, "x")
    model, _ = model._given(conditions, len(rows))
    probes = 0 if probes is None else _arrays.whole(probes, "probes", 1, bits=31)
    with reporting(progress) as reporter:
        return _arrays.engine(model.dtype).log_likelihood(
            model._build(), rows, tolerance, probes, _arrays.whole_seed(seed), reporter
        )[:, 0]
