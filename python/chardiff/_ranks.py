"""Sharing one calibration among the processes that torchrun or `accelerate launch` started."""

import collections
import contextlib
import os
from datetime import timedelta
from typing import Any

import numpy as np

from ._arrays import Floats
from ._core import CalibrateOptions
from ._model import Model

# How long a rank waits for the others. Only some ranks may be calibrating at all.
PATIENCE = timedelta(minutes=2)

_jobs: collections.Counter[str] = collections.Counter()


def share(model: Model, options: CalibrateOptions, job: str) -> None:
    """Divides the model's calls among the ranks, if all come with this job and the same model."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    if size == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        return
    import torch

    dist: Any = torch.distributed

    _jobs[job] += 1
    rank, restart = int(os.environ["RANK"]), os.environ.get("TORCHELASTIC_RESTART_COUNT")
    launcher = dist.TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]))
    store = dist.PrefixStore(f"chardiff {restart} {_jobs[job]} {job}", launcher)
    everyone = store.add("arrived", 1) == size
    if not everyone:
        with contextlib.suppress(dist.DistStoreError):
            store.wait(["verdict"], PATIENCE)
    if store.compare_set("verdict", "", "together" if everyone else "alone") != b"together":
        return
    # A group of our own leaves the program's, which may be NCCL's or not yet made, as it is.
    group = dist.ProcessGroupGloo(store, rank, size, timedelta(days=1))

    def total(values: Floats) -> Floats:
        group.allreduce([torch.from_numpy(values)]).wait()
        return values

    level = model.schedule.at_ratio(1)
    probe = np.random.default_rng(0).standard_normal((2, *model.shape))
    answer = model.denoise(probe, level).astype(np.float64)
    differs = np.linalg.norm(total(answer.copy()) / size - answer) > 0.01 * np.linalg.norm(answer)
    if total(np.array([float(differs)]))[0] == 0:
        options.share(rank, size, total)
