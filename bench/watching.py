"""What `watch` adds to ResNet-50 at batch 1 and to generate(), and its memory over ten million launches. Needs a GPU.

Usage: watching.py [time|memory]
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from turns import UNSTALL, keep_to_one_core, medians_by_process, serve, timed_ms

ROOT = Path(__file__).resolve().parents[1]
PROGRAMS = ("ResNet-50", "generate()")
PROCESSES = 6
ROUNDS = 25
TOKENS = 8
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


def work(program: str, address: str) -> None:
    import torch

    sys.path.append(str(ROOT / "tests/gpu"))
    from stalling import make_step

    torch.set_grad_enabled(False)
    step = make_step(program == "generate()")

    def measure() -> dict[str, list[float]]:
        """The first steps after a pause are cold."""
        if program == "ResNet-50":
            return {"step": [timed_ms(step) for _ in range(7)][3:]}
        step(2)
        return {"step": [timed_ms(lambda: step(TOKENS)) / TOKENS]}

    for _ in range(4):
        measure()
    keep_to_one_core()
    serve(address, measure)


def measure_time(folder: str) -> None:
    prefixes = {"alone": [], "watched": [UNSTALL, "watch", "-o", folder, "--slow", "1000000", "--"]}
    commands = {
        f"{program} {name}": [[*prefix, sys.executable, __file__, "work", program]] * PROCESSES
        for program in PROGRAMS
        for name, prefix in prefixes.items()
    }
    medians = medians_by_process(commands, ROUNDS)
    print("| Program | Alone, ms | Its range | Watched, ms | Its range | Ratio |")
    for program in PROGRAMS:
        alone, watched = (medians[f"{program} {name}", "step"] for name in prefixes)
        cells = (f"{statistics.median(each):.2f} | {each[0]:.2f} to {each[-1]:.2f}" for each in (alone, watched))
        print(f"| {program} | {' | '.join(cells)} | {statistics.median(watched) / statistics.median(alone):.3f} |")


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
        work(*sys.argv[2:])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            for part in sys.argv[1:] or ["time", "memory"]:
                {"time": measure_time, "memory": measure_memory}[part](scratch)
