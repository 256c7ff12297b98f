"""The progress bar that long jobs show by default."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

Reporter: TypeAlias = Callable[[str, float], object]


@contextmanager
def reporting(progress: Reporter | bool | None, cost: int = 0) -> Iterator[Reporter | None]:
    """By default a bar, if a terminal or a notebook will show it. One with a cost shows that at once."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if callable(progress) or not (watched if progress is None else progress):
        yield progress if callable(progress) else None
        return
    from tqdm import tqdm

    form = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    if cost:
        form += f"<{{remaining}}, of about {cost:,} model evaluations"
    delay = 0 if progress or cost else 1
    pause = 0.1 if watched else 30  # A log keeps each drawing.
    with tqdm(
        desc="starting",
        total=100,
        bar_format=form,
        leave=False,
        miniters=0,
        mininterval=pause,
        smoothing=0,
        delay=delay,
    ) as bar:

        def report(stage: str, share: float) -> None:
            bar.desc, bar.n = stage, 100 * min(share, 1)
            bar.last_print_n = min(bar.last_print_n, bar.n)  # A sketch's stages each start from 0.
            bar.update(0)

        yield report
