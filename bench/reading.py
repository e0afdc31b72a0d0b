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
from pathlib import Path

BIN = Path(__file__).resolve().parents[1] / "build/bin"
HTA = """import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)"""


def row(name: str, command: list[str | Path], runs: int) -> None:
    seconds, peak_kib = [], 0
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        peak_kib = max(peak_kib, usage.ru_maxrss)
        if status != 0:
            raise SystemExit(f"{name} failed")
    print(f"| {name} | {statistics.median(seconds):.3f} | {peak_kib / 1024:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("--hta")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    print("| Run | Seconds | Peak MiB |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        trace = shutil.copy(options.trace, folder)
        row("`gzip -dc`", ["gzip", "-dc", trace], 11)
        row("`unstall report`", [BIN / "unstall", "report", trace], 11)
        if options.hta:
            row("HolisticTraceAnalysis", [options.hta, "-c", HTA, folder], 3)
        generated = Path(folder, "generated")
        largest = {"native": 10_000_000, "native-without-ranges": 10_000_000, "json": 23_000_000}
        sizes = [(kind, events // part) for kind, events in largest.items() for part in (10, 1)]
        for kind, events in [] if options.quick else sizes:
            with generated.open("wb") as file:
                subprocess.run([BIN / "make_trace", kind, str(events)], stdout=file, check=True)
            os.sync()
            name = f"{kind}, {events:,} events, {generated.stat().st_size / 1e6:,.0f} MB"
            row(name, [BIN / "unstall", "report", generated], 5)


if __name__ == "__main__":
    main()
