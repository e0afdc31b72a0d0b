"""ResNet-50's first frame with lazy loading, with EAGER and with `run --prewarm`, as medians of alternating runs."""

import argparse
import itertools
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time

from turns import UNSTALL, timed_ms

WORKER = [sys.executable, __file__, "--worker"]


def work() -> None:
    started = time.monotonic()
    import torch
    import torchvision

    imported = time.monotonic()
    image = torch.rand(1, 3, 224, 224).half().cuda()
    # The start-up work that a plan hides behind: building the model, and uploading it.
    model = torchvision.models.resnet50().half().eval().cuda()

    def frame() -> None:
        with torch.cuda.nvtx.range("frame"), torch.no_grad():
            model(image)
            torch.cuda.synchronize()

    times = [timed_ms(frame) for _ in range(20)]
    free, total = torch.cuda.mem_get_info()
    figures = {"first": times[0], "steady": statistics.median(times), "vram": (total - free) >> 20}
    print(json.dumps(figures | {"imports": imported - started}))


def measure(prefix: list[str]) -> dict[str, float]:
    start = time.perf_counter()
    result: dict[str, float] = json.loads(subprocess.check_output([*prefix, *WORKER]))
    run = time.perf_counter() - start
    # Imports take most of a run and vary the most, but come before there is a context.
    return result | {"run": run, "rest": run - result["imports"]}


def record(trace: str, *options: str) -> None:
    words = [UNSTALL, "record", "--no-report", "-o", trace, *options, "--", *WORKER]
    subprocess.run(words, check=True, stdout=sys.stderr)


def load_ms_in_first_frame(trace: str, *options: str) -> float:
    """The time that the frame's own thread spends in calls that load modules, and in launches slow enough to."""
    record(trace, "--no-code", *options)
    subprocess.run([UNSTALL, "export", trace, "--format", "sqlite", "-o", trace + ".db"], check=True)
    query = """
        SELECT total(c.duration_ns) / 1e6 FROM calls c
        JOIN (SELECT * FROM ranges WHERE name = 'frame' ORDER BY start_ns LIMIT 1) r USING (process, thread)
        WHERE c.start_ns BETWEEN r.start_ns AND r.end_ns
        AND (c.name LIKE 'cu%Load%' OR c.name = 'unstall' OR c.name LIKE 'cuLaunch%' AND c.duration_ns > 2e5)"""
    return float(sqlite3.connect(trace + ".db").execute(query).fetchone()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=6)
    count = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        trace, plan = os.path.join(folder, "trace"), os.path.join(folder, "plan")
        record(trace)
        subprocess.run([UNSTALL, "plan", trace, "-o", plan], check=True, stdout=sys.stderr)
        before, after = load_ms_in_first_frame(trace), load_ms_in_first_frame(trace, "--prewarm", plan)
        starts = {
            "lazy": [],
            "EAGER": ["env", "CUDA_MODULE_LOADING=EAGER"],
            "--prewarm": [UNSTALL, "run", "--prewarm", plan, "--"],
        }
        orders = itertools.islice(itertools.cycle(itertools.permutations(starts)), count)
        rounds = [{name: measure(starts[name]) for name in order} for order in orders]
    print("| Loading | First frame, ms | Steady, ms | Whole run, s | Without imports, s | VRAM, MiB |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in starts:
        cells = (
            f"{statistics.median(each[name][key] for each in rounds):.{digits}f}"
            for key, digits in {"first": 0, "steady": 1, "run": 2, "rest": 2, "vram": 0}.items()
        )
        print(f"| {name} | {' | '.join(cells)} |")
    gaps = sorted(each["--prewarm"]["run"] - each["lazy"]["run"] for each in rounds)
    print("\nWhole run with the plan less lazy, in each round: " + ", ".join(f"{gap:+.2f}" for gap in gaps) + " s.")
    print(f"Module loads in the first frame: {before:.0f} ms, and {after:.0f} ms with the plan.")


if __name__ == "__main__":
    work() if "--worker" in sys.argv else main()
