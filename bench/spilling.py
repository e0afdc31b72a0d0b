"""`run --vram` against its targets, beside accelerate and reading in place. Needs 32 GiB of free VRAM.

Prints a row for each case. The MLP stack is judged by its slowest step from the third on, the others by medians.
Each rival runs in this run.
"""

import argparse
import functools
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from turns import UNSTALL, medians_by_process, take_turn, workers

WORKER = [sys.executable, str(Path(__file__).with_name("spilling_cases.py"))]
TRAINER = [sys.executable, str(Path(__file__).with_name("spilling_training.py"))]
GIB = 1 << 30


def prefix(vram: object, *options: str) -> list[str]:
    return [] if vram is None else [UNSTALL, "run", "--vram", str(vram), *options, "--"]


@functools.cache
def link_rate() -> float:
    """In GB/s."""
    link = subprocess.run([UNSTALL, "probe", "link", "--json"], stdout=subprocess.PIPE, check=True)
    return float(json.loads(link.stdout)["link"]["to_device_gb_s"])


def run(case: str, *, vram: object = None) -> Any:
    """What the case printed, or None if it died."""
    result = subprocess.run([*prefix(vram), *WORKER, case], stdout=subprocess.PIPE, check=False)
    return json.loads(result.stdout) if result.returncode == 0 else None


def row(case: str, value: float, limit: float, detail: str) -> None:
    print(f"| {case} | {value:.2f} | {limit:.2f} | {'met' if value <= limit else 'MISSED'} | {detail} |", flush=True)


def fits() -> None:
    """The host's speed drifts, and differs between processes, by more than the target allows. So many take turns."""
    sides = {"alone": None, "under": "auto"}
    medians = medians_by_process({side: [[*prefix(vram), *WORKER, "fitting"]] * 6 for side, vram in sides.items()}, 20)
    for case in sorted({case for _, case in medians}):
        alone, under = (statistics.median(medians[side, case]) for side in sides)
        row(f"Fits, {case}", under / alone, 1.03, f"{alone:.3f} ms alone, {under:.3f} under --vram")


def idle() -> None:
    alone, under = (statistics.median(run("idle_then_hot", vram=vram)[2:]) for vram in [None, "2G"])
    row("Idle data of twice the budget", under / alone, 1.05, f"{alone:.2f} ms in VRAM")


def stack() -> None:
    rate = link_rate()
    alone, in_place, offloaded = run("stack"), run("stack_in_place"), run("stack_with_accelerate")
    for index, phase in enumerate(["1 token", "4,096 tokens"]):
        # The budget also has to hold the activations, which is all that is not the 6 GiB of weights.
        under = run("stack", vram=alone[index]["peak"] - 2 * GIB)[index]
        compute, ours = statistics.median(alone[index]["ms"]), max(under["ms"][2:])
        best = 2 * GIB / rate / 1e6 + index * compute
        rivals = [statistics.median(each[index]["ms"][2:]) for each in (offloaded, in_place)]
        same = "same" if under["checksum"] == alone[index]["checksum"] else "DIFFERENT"
        steps = ", ".join(f"{each:.1f}" for each in under["ms"])
        detail = (
            f"steps of {steps} ms at {rate:.1f} GB/s; in VRAM {compute:.1f}, accelerate {rivals[0]:.1f}, "
            f"in place {rivals[1]:.1f}; {same} output"
        )
        row(f"MLP stack, {phase}", ours / best, 1.15, detail)
    row("The same, against accelerate", ours / rivals[0], 1 / 3, "")


def one_turn_each(*commands: list[str]) -> list[Any]:
    with workers(commands) as channels:
        return [take_turn(channel) for channel in channels]


def overlap() -> None:
    alone, by_hand = one_turn_each([*WORKER, "wide_stack"], [*WORKER, "wide_stack_by_hand"])
    budget = alone["peak"] - 2 * GIB
    default, ours = one_turn_each(*([*prefix(budget, *more), *WORKER, "wide_stack"] for more in [[], ["--overlap"]]))
    compute, hand_ms, default_ms, ours_ms = (
        statistics.median(each["ms"][-10:]) for each in (alone, by_hand, default, ours)
    )
    transfer = 2 * GIB / link_rate() / 1e6
    same = len({each["checksum"] for each in (alone, by_hand, default, ours)}) == 1
    detail = (
        f"steps of {[round(each) for each in ours['ms']]} ms; transfer {transfer:.1f}, compute {compute:.1f}, "
        f"without --overlap {default_ms:.1f}; {'same' if same else 'DIFFERENT'} output"
    )
    row("MLP stack, 4,096 tokens, --overlap", ours_ms / max(transfer, compute), 1.25, detail)
    print(
        f"| The same, against prefetching by hand | {ours_ms / hand_ms:.2f} | | | {ours_ms:.1f} and {hand_ms:.1f} ms |"
    )


def training() -> None:
    names = ["eager", "compiled", "lora"]
    alone = one_turn_each(*([*TRAINER, name] for name in names))
    budgets = [int(0.7 * each["peak"]) for each in alone]
    spilled = one_turn_each(*([*prefix(budget), *TRAINER, name] for name, budget in zip(names, budgets, strict=True)))
    for name, budget, before, after in zip(names, budgets, alone, spilled, strict=True):
        in_vram, ours = (statistics.median(each["ms"][-6:]) for each in (before, after))
        bound = in_vram + 2 * (before["peak"] - budget) / link_rate() / 1e6
        detail = (
            f"{in_vram:.0f} ms in VRAM, {ours:.0f} spilled, bound {bound:.0f}; {before['peak'] / GIB:.1f} GiB; "
            f"{'same' if before['losses'] == after['losses'] else 'DIFFERENT'} losses"
        )
        row(f"Training at 70%, {name}", ours / bound, 1.5, detail)


def crowded() -> None:
    with subprocess.Popen([*WORKER, "hog"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as hog:
        assert hog.stdout is not None
        hog.stdout.readline()
        dies, finishes = run("stack") is None, run("stack", vram="auto") is not None
    row("4 GiB left by another process, failures", int(not (dies and finishes)), 0, f"dies alone: {dies}")


def main() -> None:
    cases = {each.__name__: each for each in [fits, idle, stack, overlap, training, crowded]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=cases)
    names = parser.parse_args().only or cases
    print("| Case | Ratio | Target | | |\n|---|--:|--:|---|---|")
    for name in names:
        cases[name]()


if __name__ == "__main__":
    main()
