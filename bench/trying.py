"""What `try` gains on the programs of bench/tried, by their own clocks, beside an expert's edits. Needs a GPU.

The programs start side by side and take turns at their steps, so each search takes longer than it would alone.
Usage: trying.py FOLDER [PROGRAM]...
"""

import fcntl
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from turns import UNSTALL

TRIED = Path(__file__).resolve().parent / "tried"
NO_COMPILER = "--skip=compile,graph,cudnn-benchmark"


@dataclass(frozen=True)
class Program:
    name: str
    command: list[str]
    options: list[str]
    expert: str = ""  # the argument that switches the expert's edits on
    steps: int = 20


def script(name: str, options: list[str], expert: str = "", steps: int = 20) -> Program:
    return Program(name, [sys.executable, str(TRIED / f"{name}.py")], options, expert, steps)


PROGRAMS = [
    script("photos", [NO_COMPILER], "expert", 60),
    script("keywords", [NO_COMPILER], "expert", 60),
    script("finetune", [NO_COMPILER], "expert", 12),
    Program("ranks", ["torchrun", "--standalone", str(TRIED / "ranks.py")], [NO_COMPILER], "expert", 12),
    script("field", [NO_COMPILER]),
    script("detector", ["--only=half"]),
    script("tuned", []),
]


def search(program: Program, folder: Path) -> str:
    """Gives the remedies that it chose."""
    started = time.monotonic()
    with (folder / f"{program.name}.txt").open("w") as progress:
        words = [UNSTALL, "try", "--json", "-o", program.name, *program.options, "--", *program.command]
        found = json.loads(subprocess.run(words, cwd=folder, stdout=subprocess.PIPE, stderr=progress).stdout)
        print(json.dumps(found["edits"] + found["not_tried"]), file=progress)
    best = ",".join(found["best"])
    line = f"{program.name}: {best or 'nothing'} in {time.monotonic() - started:.0f} s"
    print(f"{line}; {found['baseline_ms']:.1f} to {found['best_ms']:.1f} ms by try", flush=True)
    return best


def start(program: Program, best: str, folder: Path) -> list[subprocess.Popen[str]]:
    """As written, applied and edited."""
    applied = [UNSTALL, "run", "--apply", best, "--", *program.command]
    settings = os.environ | {"STEPS": str(program.steps)}
    return [
        subprocess.Popen(words, cwd=folder, env=settings, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        for words in [program.command, applied, [*program.command, program.expert]]
    ]


def own_clock(run: subprocess.Popen[str]) -> float:
    found = re.search(r"RESULT.*?([0-9]+\.[0-9]+)", run.communicate()[0])
    return float(found[1]) if found else float("nan")


def compare(chosen: Sequence[tuple[Program, str]], folder: Path) -> None:
    """No run gets its turn until all have started, since starting would disturb it."""
    with (folder / "turns").open("w") as turns:
        fcntl.lockf(turns, fcntl.LOCK_EX)
        runs = [start(program, best, folder) for program, best in chosen]
        while os.fstat(turns.fileno()).st_size < sum(run.poll() is None for three in runs for run in three):
            time.sleep(0.1)
    for (program, _), three in zip(chosen, runs, strict=True):
        written, applied, edited = map(own_clock, three)
        share = (written - applied) / (written - edited)
        print(f"{program.name}: {written} ms as written, {applied} applied, {edited} edited: {share:.0%}", flush=True)


def prepare(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "turns").touch()
    os.environ |= {"TURNS": str(folder / "turns"), "TORCHINDUCTOR_COMPILE_THREADS": "3", "OMP_NUM_THREADS": "1"}


def measure_all(programs: list[Program], folder: Path) -> None:
    prepare(folder)
    with ThreadPoolExecutor(len(programs)) as pool:
        chosen = list(zip(programs, pool.map(lambda program: search(program, folder), programs), strict=True))
    for program, best in chosen:
        if program.expert and best:
            compare([(program, best)], folder)


if __name__ == "__main__":
    measure_all([each for each in PROGRAMS if each.name in (sys.argv[2:] or [each.name])], Path(sys.argv[1]).resolve())
