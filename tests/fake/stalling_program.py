"""A loop on the fake driver, with stalls: DRIVER LOOP STEPS [STALL@STEP]... A kernel's shared memory is its time."""

import ctypes
import gc
import os
import random
import signal
import subprocess
import sys
import time

cuda = ctypes.CDLL(sys.argv[1])
KERNELS = {}


def launch(name, microseconds, blocks=64, depth=1):
    kernel = KERNELS.setdefault(name, ctypes.c_char_p(name.encode()))
    cuda.cuLaunchKernel(kernel, blocks, 1, depth, 256, 1, 1, microseconds, None, None, None)


def model(size=1):
    launch("embed", 200 * size, 64 * size)
    for _ in range(6):
        launch("attend", 300 * size, 64 * size)
        launch("mix", 400 * size, 64 * size)
        launch("normalise", 50)
    launch("head", 500)


def waiting():
    model()
    cuda.cuCtxSynchronize()


def ahead():
    """The host waits only for the step before the last."""
    model()
    event = ctypes.c_void_p(1 + ahead.turn % 3)
    cuda.cuEventRecord(event, None)
    cuda.cuEventSynchronize(ctypes.c_void_p(1 + (ahead.turn + 1) % 3))
    ahead.turn += 1


def varied():
    model(random.choice([1, 1, 1, 1, 6]) if varied.turn else 6)
    cuda.cuCtxSynchronize()
    varied.turn += 1


def serving():
    time.sleep(random.expovariate(1 / 0.015))
    waiting()


def use_cpu(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def bound_by_the_host():
    for index in range(120):
        use_cpu(bound_by_the_host.pace)
        launch(f"layer_{index % 7}" if index else "embed", 2)
    cuda.cuCtxSynchronize()
    bound_by_the_host.pace = 20e-6


def slow_host():
    bound_by_the_host.pace = 150e-6


ahead.turn = varied.turn = bound_by_the_host.pace = 0


def sleep():
    time.sleep(0.15)


def crunch():
    until = time.monotonic() + 0.15
    while time.monotonic() < until:
        pass


def crowd():
    """Needs 20 ms of a CPU that eleven other processes want too."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    rivals = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(11)]
    use_cpu(0.02)
    for rival in rivals:
        rival.kill()
    os.sched_setaffinity(0, allowed)


def collect():
    gc.collect()


def load():
    cuda.cuModuleLoadData(ctypes.byref(ctypes.c_void_p()), b".entry late(")


def allocate():
    cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(64 << 20))


def kernel():
    launch("rebuild_tree", 150_000)


def many_kernels():
    for _ in range(10):
        launch("cluster", 15_000)
        launch("scale", 50)


def more_of_the_usual():
    for _ in range(20):
        launch("mix", 7_500)


def usual_kernel():
    launch("mix", 150_000)


def slow_launch():
    launch("mix", 400, depth=150)


def hang():
    launch("stuck", 1_500_000)


def crash():
    os.kill(os.getpid(), signal.SIGSEGV)


def ask():
    os.kill(os.getppid(), signal.SIGUSR1)
    time.sleep(0.5)


def main():
    random.seed(1)
    stalls = {int(step): globals()[name] for name, step in (word.split("@") for word in sys.argv[4:])}
    garbage = [[] for _ in range(3_000_000 if collect in stalls.values() else 0)]
    cuda.cuInit(0)
    context = ctypes.c_void_p()
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    for step in range(1, int(sys.argv[3]) + 1):
        if step in stalls:
            stalls[step]()
        globals()[sys.argv[2]]()
    cuda.cuCtxSynchronize()
    del garbage


main()
