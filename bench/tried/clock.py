"""A program's own clock. `expert` in its arguments asks for the fixes that a person would make."""

import fcntl
import os
import sys
import time

import torch

EXPERT = "expert" in sys.argv
STEPS = int(os.environ.get("STEPS", "100000"))


class Clock:
    """Prints the mean of the second half of STEPS steps.

    After the first it adds a byte to the file TURNS and waits for the lock on it, which it keeps.
    """

    def __init__(self) -> None:
        self.count, self.start = 0, 0.0

    def tick(self) -> None:
        self.count += 1
        if self.count == 1 and "TURNS" in os.environ:
            torch.cuda.synchronize()
            turns = os.open(os.environ["TURNS"], os.O_WRONLY | os.O_APPEND)
            os.write(turns, b".")
            fcntl.lockf(turns, fcntl.LOCK_EX)
        if self.count in (STEPS // 2, STEPS):
            torch.cuda.synchronize()
            self.start, before = time.perf_counter(), self.start
        if self.count == STEPS:
            print(f"RESULT {(self.start - before) * 1e3 / (STEPS - STEPS // 2):.3f}")
