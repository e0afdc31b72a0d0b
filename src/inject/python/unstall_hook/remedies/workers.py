"""A DataLoader that has no workers gets some."""

from __future__ import annotations

import multiprocessing
import os
from typing import Any

import torch

from unstall_hook import loaders, sites
from unstall_hook.journal import Remedy

REMEDY = Remedy("workers")
MOST = 8  # each holds two batches


def choose(given: dict[str, Any]) -> dict[str, Any]:
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    count = max(1, min(MOST, cores - 1))
    by_trainer = sites.driving_library() == "trainer"
    how_to_keep = (
        f"TrainingArguments(..., dataloader_num_workers={count})" if by_trainer else f"Add num_workers={count}"
    )
    if given.get("num_workers") or sites.is_spelled_out("num_workers", given.get("num_workers")):
        REMEDY.decline("the program sets num_workers itself")
    elif isinstance(given["dataset"], torch.utils.data.IterableDataset):
        REMEDY.decline("each worker would repeat the whole of an IterableDataset")
    elif loaders.holds_gpu_tensors(given["dataset"]):
        REMEDY.decline("the data is on the GPU already")
    elif multiprocessing.current_process().daemon:
        REMEDY.decline("a daemon process may have no workers")
    elif REMEDY.take(how_to_keep, sites.users_line()):
        # Any other way of starting them runs the script again, which one without a main guard cannot bear.
        return {"num_workers": count, "multiprocessing_context": "fork"}
    return {}


def for_torch() -> None:
    loaders.on_each(REMEDY, choose)
