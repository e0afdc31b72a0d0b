"""Records each stage of examples/splat, and prints its step beside what the stage before predicted.

The argument is a folder, which keeps the traces.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from turns import UNSTALL

TRAIN = Path(__file__).resolve().parents[1] / "examples/splat/splat.py"
FIXES = {
    "fuse": ["fuse@interpolate"],
    "keep-hidden": ["no-sync@Rasteriser.cull"],
    "fixed-room": ["no-sync@Rasteriser.count_pairs"],
    "late-loss": ["no-sync@log_loss"],
    "split": ["occupancy=25@backward_any"],
    "balance": [f"balance@{work}_{sensor}" for work in ["blend", "backward"] for sensor in ["camera", "lidar"]],
}


def ask(*words: str) -> Any:
    return json.loads(subprocess.check_output([UNSTALL, *words, "--json"]))


def record(folder: Path, stages: list[str]) -> tuple[str, str]:
    """Gives the trace, and the losses."""
    trace = str(folder / f"stage-{len(stages)}.unstall")
    program = [sys.executable, str(TRAIN), *(f"--{stage}" for stage in stages)]
    return trace, subprocess.check_output(
        [UNSTALL, "record", "--counters", "-o", trace, "--", *program], text=True
    ).strip()


def main() -> None:
    folder, stages = Path(sys.argv[1]), list(FIXES)
    folder.mkdir(parents=True, exist_ok=True)
    runs = [record(folder, stages[:count]) for count in range(len(stages) + 1)]
    print("| Stage | Predicted, ms | Measured, ms | Output |\n|---|--:|--:|---|")
    for index, (trace, losses) in enumerate(runs):
        stage, predicted = "natural", ""
        if index > 0:
            stage = stages[index - 1]
            guess = ask("whatif", runs[index - 1][0], *(f"--fix={fix}" for fix in FIXES[stage]))
            predicted = f"{guess['predicted_ms']:.2f}"
        print(f"| {stage} | {predicted} | {ask('report', trace)['steps']['median_ms']:.2f} | {losses} |")


if __name__ == "__main__":
    main()
