"""Samples what a JAX program reads back, and ends a step where it waits. A jitted step shows nothing else from outside.

Its launches will not do for steps: XLA tries kernels out in loops of its own while it compiles.
"""

import time
from collections.abc import Callable
from typing import Any

import jax
from jax._src.array import ArrayImpl

from unstall_hook import journal, sites
from unstall_hook.trial.samples import Reads

SAME_STEP_NS = 500_000


class Waits:
    """Each of the user's lines has steps of its own. One that fetches several finished results in a row ends one."""

    def __init__(self) -> None:
        self.latest: dict[str, int] = {}

    def around(self, wait: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def ending_a_step(x: Any) -> Any:
            site, start = sites.users_line(), time.monotonic_ns()
            if site is None:
                return wait(x)
            arrays = (each for each in jax.tree.leaves(x) if isinstance(each, ArrayImpl))
            was_ready = all(each.is_deleted() or each.is_ready() for each in arrays)
            result = wait(x)
            end = time.monotonic_ns()
            # One kind of wait can call another, which has then ended the step.
            since = start - self.latest.get(site.place, 0)
            if since >= 0 and not (was_ready and since < SAME_STEP_NS):
                journal.write("step", f"wait {site.place}", end)
            self.latest[site.place] = end
            return result

        return ending_a_step


def observe() -> None:
    reads, waits = Reads(), Waits()
    on_host = waits.around(ArrayImpl._value.fget)

    def read(array: Any) -> Any:
        value = on_host(array)
        reads.note(value)
        return value

    ArrayImpl._value = property(read)
    ArrayImpl.block_until_ready = waits.around(ArrayImpl.block_until_ready)
    jax.block_until_ready = waits.around(jax.block_until_ready)
