"""Records each workload before and after its fix, with torch.profiler and with unstall. Needs a GPU.

Usage: record.py FOLDER [WORKLOAD...]
A .unstall file holds both sides, as the steps "before" and "after". truth.json gets the medians by the host's clock.
"""

import contextlib
import json
import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch
from torch.profiler import profile, record_function, schedule
from turns import serve, take_turn, timed_ms, workers
from workloads import WORKLOADS, Step

UNSTALL = str(Path(__file__).resolve().parents[2] / "build/bin/unstall")
SIDES = ("before", "after")
WARM_STEPS = 15
PROFILED_STEPS = 5


def median_ms(step: Step, count: int, around: Callable[[], Any] = contextlib.nullcontext) -> float:
    def once() -> None:
        with around():
            step()
            torch.cuda.synchronize()

    return statistics.median(timed_ms(once) for _ in range(count))


def under_profiler(step: Step, path: str) -> float:
    plan = schedule(wait=0, warmup=3, active=PROFILED_STEPS, repeat=1)
    times = []
    with profile(schedule=plan, on_trace_ready=lambda done: done.export_chrome_trace(path)) as profiler:
        for _ in range(3 + PROFILED_STEPS):
            times.append(median_ms(step, 1))
            profiler.step()
    return statistics.median(times[3:])


def under_unstall(step: Step, side: str) -> float:
    with torch.cuda.profiler.profile():
        median_ms(step, 3)
        return median_ms(step, 20, lambda: torch.cuda.nvtx.range(side))


def work(name: str, recorder: str, folder: str, address: str) -> None:
    steps = WORKLOADS[name][0](torch.cuda.nvtx.range if recorder == "unstall" else record_function)
    for step in steps:
        median_ms(step, 2)

    def measure() -> dict[str, float]:
        times = {}
        for side, step in zip(SIDES, steps, strict=True):
            median_ms(step, WARM_STEPS)
            times[side if recorder == "unstall" else f"unrecorded_{side}"] = (
                under_unstall(step, side) if recorder == "unstall" else median_ms(step, 20)
            )
        if recorder == "kineto":
            for side, step in zip(SIDES, steps, strict=True):
                times[side] = under_profiler(step, f"{folder}/{name}.{side}.json.gz")
        return times

    serve(address, measure)


def main(folder: str, *chosen: str) -> None:
    runs = [(name, recorder) for name in chosen or WORKLOADS for recorder in ("kineto", "unstall")]
    commands = []
    for name, recorder in runs:
        record = [UNSTALL, "record", "--paused", "--no-report", "-o", f"{folder}/{name}.unstall", "--"]
        commands.append(
            [*(record if recorder == "unstall" else []), sys.executable, __file__, "work", name, recorder, folder]
        )
    path = Path(folder, "truth.json")
    truth = json.loads(path.read_text()) if path.exists() else {}
    with workers(commands) as channels:
        for (name, recorder), channel in zip(runs, channels, strict=True):
            times = {f"{key}_ms": round(value, 3) for key, value in take_turn(channel).items()}
            truth.setdefault(name, {}).update({"fix": WORKLOADS[name][1], recorder: times})
            path.write_text(json.dumps(truth, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1] == "work":
        work(*sys.argv[2:])
    else:
        main(*sys.argv[1:])
