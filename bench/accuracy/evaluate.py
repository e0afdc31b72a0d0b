"""Prints how far `unstall whatif` is from the measured step after each real fix. Needs no GPU.

Usage: evaluate.py [FOLDER]   (default: the recordings beside this file)
"""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


def whatif(trace: Path, fix: str, *options: str) -> Any:
    words: list[str | Path] = [ROOT / "build/bin/unstall", "whatif", trace, "--fix", fix, "--json", *options]
    return json.loads(subprocess.run(words, check=True, capture_output=True).stdout)


def table(title: str, rows: list[tuple[str, str, float, float, float]]) -> None:
    print(f"\n{title}\n\n| Program | Fix | Before, ms | Predicted, ms | After, ms | Error |\n|---|---|--:|--:|--:|--:|")
    for name, fix, before, predicted, after in rows:
        print(f"| {name} | `{fix}` | {before:.2f} | {predicted:.2f} | {after:.2f} | {predicted / after - 1:+.1%} |")
    errors = [abs(predicted / after - 1) for _, _, _, predicted, after in rows]
    print(f"\nMedian error {statistics.median(errors):.1%}, largest {max(errors):.1%}.")


def main(folder: Path) -> None:
    pairs = ROOT / "tests/data/pairs"
    rows = []
    for name, case in json.loads((pairs / "truth.json").read_text()).items():
        if case["fix"]:
            result = whatif(pairs / f"{name}.before.json.gz", case["fix"])
            rows.append((name, case["fix"], result["measured_ms"], result["predicted_ms"], case["after_ms"]))
    table("Small programs, recorded with torch.profiler", rows)

    profiled, recorded, unrecorded = [], [], []
    for name, case in json.loads((folder / "truth.json").read_text()).items():
        fix, times = case["fix"], case["kineto"]
        result = whatif(folder / f"{name}.before.json.gz", fix)
        profiled.append((name, fix, result["measured_ms"], result["predicted_ms"], times["after_ms"]))
        result = whatif(folder / f"{name}.unstall", fix, "--step", "before")
        recorded.append((name, fix, result["measured_ms"], result["predicted_ms"], case["unstall"]["after_ms"]))
        bare = times["unrecorded_before_ms"], result["predicted_unrecorded_ms"], times["unrecorded_after_ms"]
        unrecorded.append((name, fix, *bare))
    table("Real models, recorded with unstall", recorded)
    table("Real models, recorded with torch.profiler", profiled)
    table("Real models with no recorder, predicted from unstall's recording", unrecorded)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "recordings")
