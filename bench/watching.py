"""What `watch` adds to ResNet-50 at batch 1 and to generate(), and its memory over ten million launches. Needs a GPU.

Usage: watching.py [time|memory]
"""

import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from turns import UNSTALL, keep_to_one_core, serve, take_turn, timed_ms, workers

ROOT = Path(__file__).resolve().parents[1]
PROCESSES = 6
ROUNDS = 18
LAUNCHES = """
__global__ void first(float* x) { *x += 1; }
__global__ void second(float* x) { *x *= 0.5F; }
int main() {
  float* x;
  cudaMalloc(&x, 4);
  for (int step = 0; step < 100000; ++step) {
    for (int i = 0; i < 50; ++i) { first<<<1, 1>>>(x); second<<<1, 1>>>(x); }
    cudaDeviceSynchronize();
  }
}
"""


def work(address: str) -> None:
    import torch

    sys.path.append(str(ROOT / "tests/gpu"))
    from stalling import make_step

    torch.set_grad_enabled(False)
    classify, generate = make_step(False), make_step(True)
    for step in [classify, generate] * 2:
        step()
    turns = itertools.count()

    def measure() -> dict[str, list[float]]:
        return {
            "ResNet-50": [timed_ms(classify) for _ in range(16)][4:],
            "generate(), a token": [timed_ms(generate) / 32] if next(turns) % 3 == 0 else [],
        }

    keep_to_one_core()
    serve(address, measure)


def measure_time(folder: str) -> None:
    prefixes = {"alone": [], "watched": [UNSTALL, "watch", "-o", folder, "--slow", "1000000", "--"]}
    names = list(prefixes) * PROCESSES
    samples: dict[tuple[str, str, int], list[float]] = defaultdict(list)
    with workers([[*prefixes[name], sys.executable, __file__, "work"] for name in names]) as channels:
        for index, channel in [*enumerate(channels)] * ROUNDS:
            for program, times in take_turn(channel).items():
                samples[program, names[index], index] += times
    for program in sorted({key[0] for key in samples}):
        medians = {
            name: sorted(statistics.median(times) for key, times in samples.items() if key[:2] == (program, name))
            for name in prefixes
        }
        alone, watched = (statistics.median(medians[name]) for name in prefixes)
        each = {name: [round(value, 2) for value in values] for name, values in medians.items()}
        print(f"{program}: {alone:.3f} ms alone, {watched:.3f} watched, {watched / alone:.3f} times; {each}")


def resident_mib(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) / 256


def measure_memory(folder: str) -> None:
    Path(folder, "launches.cu").write_text(LAUNCHES)
    subprocess.run(["nvcc", "-O2", "-arch=native", "-o", "launches", "launches.cu"], cwd=folder, check=True)
    alone = subprocess.Popen([f"{folder}/launches"])
    time.sleep(3)
    without = resident_mib(alone.pid)
    alone.kill()
    watcher = subprocess.Popen(
        [UNSTALL, "watch", "-o", folder, "--", "sh", "-c", f"echo $$ > {folder}/pid; exec {folder}/launches"]
    )
    time.sleep(3)
    program = int(Path(folder, "pid").read_text())
    while watcher.poll() is None and Path(f"/proc/{program}").exists():
        print(f"watcher {resident_mib(watcher.pid):.1f} MiB, program {resident_mib(program) - without:+.1f} MiB")
        time.sleep(5)
    watcher.wait()


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        work(sys.argv[2])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for part in sys.argv[1:] or ["time", "memory"]:
                {"time": measure_time, "memory": measure_memory}[part](scratch)
