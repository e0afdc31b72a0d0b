"""A DataLoader gives its batches in pinned memory, from which they upload faster."""

from __future__ import annotations

from typing import Any

from unstall_hook import loaders, sites
from unstall_hook.journal import Remedy

REMEDY = Remedy("pin")


def choose(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("pin_memory") or sites.is_spelled_out("pin_memory", given.get("pin_memory")):
        REMEDY.decline("the program sets pin_memory itself")
    elif loaders.holds_gpu_tensors(given["dataset"]):
        REMEDY.decline("the data is on the GPU already")
    elif REMEDY.take("Add pin_memory=True", sites.users_line()):
        return {"pin_memory": True}
    return {}


def for_torch() -> None:
    loaders.on_each(REMEDY, choose)
