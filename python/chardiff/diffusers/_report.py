"""The progress of a calibration, and what it gained."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from .._calibration import Calibration
from .._progress import Reporter
from ._plan import Plan


class Tally:
    """Of a model's evaluations so far, with a guided one counted once."""

    evaluations = 0


@contextmanager
def progress_bar(tally: Tally, expected: int) -> Iterator[Reporter]:
    """One bar for all stages, by the model's evaluations. Its total is a guess until the end."""
    with tqdm(total=expected, unit="call", smoothing=0) as bar:

        def report(stage: str, share: float) -> None:
            bar.set_description(f"Calibrating: {stage}", refresh=False)
            bar.total = max(bar.total, round(1.05 * tally.evaluations))
            bar.update(tally.evaluations - bar.n)

        yield report
        bar.total = bar.n = tally.evaluations


def gain(calibration: Calibration) -> str:
    report, plan = calibration.validation, Plan.of(calibration)
    run = ", ".join([f"{plan.steps} steps", *(f"{name}={value:g}" for name, value in plan.part.items())])
    if not report.candidates:
        return f"{run}: {calibration.solver.name}, not judged."
    if report.kept == "no maps":
        return f"{run}: nothing did better than the best plain sampler ({report.plain}), which was kept."
    paired = report.after.error > 0
    after, before = (each.error if paired else each.sliced_w2 for each in (report.after, report.before))
    measure = "distance from the long run" if paired else "sliced W2"
    worth = f", which needs about {report.worth:.0f} calls to do as well" if report.worth else ""
    return f"{run}: {measure} {after:.2g}, against {before:.2g} for the best plain sampler{worth}."
