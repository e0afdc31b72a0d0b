"""Time and memory of a full report, beside gzip and HolisticTraceAnalysis. Needs `scripts/build --dev`.

Usage: reading.py TRACE.json.gz [--hta PYTHON] [--quick]
PYTHON is an interpreter with HolisticTraceAnalysis. Without --quick, 6 GB are written to the temporary folder.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

BIN = Path(__file__).resolve().parents[1] / "build/bin"
HTA = """import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)"""


Command = list[str | Path]
Run = tuple[float, int]  # seconds, and peak KiB


def measure(command: Command, runs: int = 1) -> list[Run]:
    results = []
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        results.append((time.perf_counter() - start, usage.ru_maxrss))
        if status != 0:
            raise SystemExit(f"{command[0]} failed")
    return results


def row(name: str, runs: list[Run], ratios: Sequence[float] = ()) -> None:
    seconds, peaks = zip(*runs, strict=True)
    against = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else ""
    print(f"| {name} | {statistics.median(seconds):.3f} | {max(peaks) / 1024:.0f} | {against} |", flush=True)


def compare(base: tuple[str, Command], other: tuple[str, Command], rounds: int, around: int) -> None:
    """A shared machine's speed drifts, so each run of `other` is set against the runs of `base` on either side."""
    sides, runs = [measure(base[1], around)], []
    for _ in range(rounds):
        runs += measure(other[1])
        sides.append(measure(base[1], around))
    nearby = [statistics.mean(seconds for seconds, _ in before + after) for before, after in pairwise(sides)]
    row(base[0], [run for side in sides for run in side])
    row(other[0], runs, [seconds / mean for (seconds, _), mean in zip(runs, nearby, strict=True)])


def generate(path: Path, kind: str, events: int) -> tuple[str, Command]:
    with path.open("wb") as file:
        subprocess.run([BIN / "make_trace", kind, str(events)], stdout=file, check=True)
    os.sync()
    return f"{kind}, {events:,} events, {path.stat().st_size / 1e6:,.0f} MB", [BIN / "unstall", "report", path]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("--hta")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    print("| Run | Seconds | Peak MiB | Times the row above |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        trace = shutil.copy(options.trace, folder)
        compare(("`gzip -dc`", ["gzip", "-dc", trace]), ("`unstall report`", [BIN / "unstall", "report", trace]), 21, 1)
        if options.hta:
            row("HolisticTraceAnalysis", measure([options.hta, "-c", HTA, folder], 3))
        largest = {"native": 10_000_000, "native-without-ranges": 10_000_000, "json": 23_000_000}
        for kind, events in [] if options.quick else largest.items():
            small = generate(Path(folder, "small"), kind, events // 10)
            compare(small, generate(Path(folder, "large"), kind, events), 7, 4)


if __name__ == "__main__":
    main()
