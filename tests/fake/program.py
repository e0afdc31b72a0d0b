"""A Python program on the fake driver, whose path is its argument. A second thread fights it for the lock."""

import ctypes
import sys
import threading
import time

cuda = ctypes.CDLL(sys.argv[1])
KERNEL = ctypes.c_char_p(b"render")


def lädt():
    time.sleep(0.005)


def check():
    cuda.cuMemcpyDtoH_v2(None, None, ctypes.c_size_t(4))


def step():
    lädt()
    cuda.cuLaunchKernel(KERNEL, 64, 1, 1, 256, 1, 1, 3000, None, None, None)
    check()


def churn():
    while True:
        eval("(lambda: sum(range(100)))()")
        time.sleep(0.001)


def main():
    threading.Thread(target=churn, daemon=True).start()
    cuda.cuInit(0)
    for _ in range(40):
        step()


main()
