"""What each recorder adds to ResNet-50 at batch 1, to one tiny launch, and to a graph launch. Needs a GPU.

Usage: recorder_overhead.py [--nsys PATH] [--processes N] [--rounds N]
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
from collections.abc import Callable

from turns import UNSTALL, keep_to_one_core, medians_by_process, serve, timed_ms

GRAPH_SIZES = (32, 512)
TINY_LAUNCHES = 200


def work(recorder: str, address: str) -> None:
    import torch
    import torchvision
    from torch.profiler import ProfilerActivity, profile

    model = torchvision.models.resnet50().cuda().eval().requires_grad_(False)
    frame, small = torch.randn(1, 3, 224, 224).cuda(), torch.randn(64).cuda()

    def launch(count: int) -> None:
        for _ in range(count):
            small.add_(1)

    def synced(action: Callable[[], object]) -> Callable[[], object]:
        return lambda: (action(), torch.cuda.synchronize())

    actions = {"step": synced(lambda: model(frame)), "launches": synced(lambda: launch(TINY_LAUNCHES))}
    for action in [*actions.values()] * 5:
        action()
    for size in GRAPH_SIZES:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            launch(size)
        actions[f"graph {size}"] = synced(graph.replay)
    activities = [ProfilerActivity.CUDA] + ([] if "CUDA only" in recorder else [ProfilerActivity.CPU])

    def measure() -> dict[str, list[float]]:
        uses_profiler = recorder.startswith("torch.profiler")
        with profile(activities=activities) if uses_profiler else contextlib.nullcontext():
            return {name: [timed_ms(action) for _ in range(5)][2:] for name, action in actions.items()}

    keep_to_one_core()
    serve(address, measure)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nsys", default="nsys")
    parser.add_argument("--processes", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=25)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        prefixes = {
            "none": [],
            "unstall": [UNSTALL, "record", "--no-report", "-o", "{}", "--"],
            "unstall --no-stacks": [UNSTALL, "record", "--no-report", "--no-stacks", "-o", "{}", "--"],
            "Nsight Systems": [options.nsys, "profile", "-t", "cuda,nvtx", "-s", "none", "--cpuctxsw=none", "-o", "{}"],
            "torch.profiler, CUDA only": [],
            "torch.profiler, with operators": [],
        }
        commands = {
            name: [
                [word.format(f"{folder}/{row}-{index}") for word in prefix] + [sys.executable, __file__, "work", name]
                for index in range(options.processes)
            ]
            for row, (name, prefix) in enumerate(prefixes.items())
        }
        medians = medians_by_process(commands, options.rounds)

    median = {key: statistics.median(values) for key, values in medians.items()}
    added = {name: median[name, "step"] - median["none", "step"] for name in prefixes}
    graphs = " | ".join(f"Graph of {size}, µs" for size in GRAPH_SIZES)
    print(f"| Recorder | Step, ms | Its range | Added, ms | Against Nsight Systems | Tiny launch, µs | {graphs} |")
    for name in prefixes:
        cells = [
            f"{median[name, 'step']:.2f}",
            f"{medians[name, 'step'][0]:.2f} to {medians[name, 'step'][-1]:.2f}",
            f"{added[name]:.2f}",
            f"{added[name] / added['Nsight Systems']:.2f}",
            f"{median[name, 'launches'] * 1e3 / TINY_LAUNCHES:.2f}",
            *(f"{median[name, f'graph {size}'] * 1e3:.0f}" for size in GRAPH_SIZES),
        ]
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["work"]:
        work(*sys.argv[2:])
    else:
        main()
