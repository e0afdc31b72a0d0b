"""Stands in for a program under the hook, on the fake driver: DRIVER STEPS [REMEDY=EFFECT]...

An effect is a factor for the step's time, or one of nan, drift, crash and hang. `saves` writes a checkpoint each step,
`starves` waits for data, and with `clash` the remedy `compile` takes the effect of `half` away.
`jax` tunes kernels first, and `silent` gives no results.
"""

import ctypes
import itertools
import os
import sys
import time

cuda = ctypes.CDLL(sys.argv[1])
KERNEL = ctypes.c_char_p(b"solve")
EFFECTS = dict(word.partition("=")[::2] for word in sys.argv[3:])
APPLIED = os.environ["UNSTALL_APPLY"].split(",")


def tell(*fields):
    with open(os.environ["UNSTALL_JOURNAL"], "a") as journal:
        print(os.getpid(), *fields, sep="\t", file=journal)


def save():
    with open("checkpoint", "w") as file:
        file.write("begin ")
        file.flush()
        time.sleep(0.02)
        file.write("end")


class DataLoader:
    def __next__(self):
        time.sleep(0.01)


def tune_kernels():
    for _ in range(5000):
        cuda.cuLaunchKernel(KERNEL, 64, 1, 1, 256, 1, 1, 2000, None, None, None)
        cuda.cuCtxSynchronize()
        time.sleep(0.0005)


def main():
    tell("framework", "jax" if "jax" in EFFECTS else "torch")
    if "clash" in EFFECTS and "compile" in APPLIED:
        del EFFECTS["half"]
        tell("declined", "half", "the compiler chooses the types")
    for remedy in EFFECTS.keys() & {*APPLIED, *os.environ["UNSTALL_SURVEY"].split(",")}:
        tell("applied" if remedy in APPLIED else "fits", remedy, f"Add {remedy}", "train.py:7", "model(x)")
    effects = [EFFECTS[remedy] for remedy in APPLIED if remedy in EFFECTS]
    step_us, clock = 200_000.0, time.monotonic_ns()
    for effect in effects:
        step_us *= float(effect) if effect[0].isdigit() else 1
    cuda.cuInit(0)
    if "jax" in EFFECTS:
        tune_kernels()
    if "child" in EFFECTS and os.fork() == 0:
        os.setsid()
        os.execvp("sh", ["sh", "-c", "trap '' INT TERM; echo $$ >> children; exec sleep 300"])
    for step in itertools.islice(itertools.count(), int(sys.argv[2]) or None):
        if step == 2 and "crash" in effects:
            raise RuntimeError("no kernel for that type")
        if step == 2 and "hang" in effects:
            time.sleep(300)
        if "starves" in EFFECTS:
            next(DataLoader())
        cuda.cuLaunchKernel(KERNEL, 64, 1, 1, 256, 1, 1, 2000, None, None, None)
        cuda.cuCtxSynchronize()
        if "saves" in EFFECTS:
            save()
        loss = "nan" if "nan" in effects and step > 3 else (2.5 if "drift" in effects else 2) - step / 1000
        if "silent" not in EFFECTS:
            tell("result", "loss", 0, loss)
        # The steps' times are told, so that no test depends on how busy this machine is.
        clock += int(step_us * 1000)
        tell("step", "wait train.py:9" if "jax" in EFFECTS else "update", clock)


main()
