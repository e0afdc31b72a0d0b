"""The programs that spilling.py times. The first argument names one, which prints JSON."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from turns import keep_to_one_core, serve, timed_ms

GIB = 1 << 30


def step_times(step: Callable[[], object], count: int) -> list[float]:
    def finish_step() -> None:
        step()
        torch.cuda.synchronize()

    torch.cuda.synchronize()
    return [timed_ms(finish_step) for _ in range(count)]


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.up, self.down = (
            nn.Linear(*size, False, "cuda", torch.bfloat16) for size in [(4096, 16384), (16384, 4096)]
        )

    def forward(self, x: Tensor) -> Any:
        return x + self.down(nn.functional.gelu(self.up(x)))


def blocks(count: int) -> nn.Sequential:
    return nn.Sequential(*(Block() for _ in range(count))).requires_grad_(False)


def tokens(count: int) -> Tensor:
    return torch.randn(count, 4096, device="cuda", dtype=torch.bfloat16)


def hot_set() -> Callable[[], object]:
    model, x = blocks(6), tokens(256)
    return lambda: model(x)


def fitting(address: str) -> None:
    x = torch.zeros(64, device="cuda")
    steps = {"launch-bound": lambda: [x.add_(1) for _ in range(1000)], "hot set": hot_set()}
    keep_to_one_core()
    serve(address, lambda: {name: step_times(step, 12)[2:] for name, step in steps.items()})


def idle_then_hot() -> list[float]:
    idle = [torch.ones(GIB // 4, device="cuda", dtype=torch.uint8) for _ in range(16)]
    times = step_times(hot_set(), 200)
    assert all(each.min() == 1 for each in idle)
    return times


def stack(prepare: Callable[[nn.Sequential], object] = id) -> list[dict[str, Any]]:
    """One process changes from 1 token to 4,096."""
    model = blocks(24)
    prepare(model)

    def phase(x: Tensor) -> dict[str, Any]:
        times = step_times(lambda: model(x), 7)
        return {"ms": times, "peak": torch.cuda.max_memory_reserved(), "checksum": model(x).double().sum().item()}

    return [phase(tokens(count)) for count in (1, 4096)]


def stack_with_accelerate() -> list[dict[str, Any]]:
    from accelerate import cpu_offload

    return stack(lambda model: [cpu_offload(block, torch.device("cuda")) for block in model[16:]])


def stack_in_place() -> list[dict[str, Any]]:
    import cupy

    pinned = []

    def move_out(model: nn.Sequential) -> None:
        for weight in model[16:].parameters():
            pinned.append(weight.data.cpu().pin_memory())
            memory = cupy.cuda.UnownedMemory(pinned[-1].data_ptr(), weight.nbytes, None, 0)
            array = cupy.ndarray(tuple(weight.shape), "int16", cupy.cuda.MemoryPointer(memory, 0))
            weight.data = torch.as_tensor(array, device="cuda").view(torch.bfloat16)

    return stack(move_out)


def long_run(model: Callable[[Tensor], Tensor], address: str) -> None:
    x = tokens(4096)

    def measure() -> dict[str, Any]:
        times = step_times(lambda: model(x), 30)
        return {"ms": times, "peak": torch.cuda.max_memory_reserved(), "checksum": model(x).double().sum().item()}

    serve(address, measure)


def wide_stack(address: str) -> None:
    long_run(blocks(24), address)


def wide_stack_by_hand(address: str) -> None:
    """18 of the 48 weights are pinned in host RAM, and a second stream copies them into two buffers, saving 2 GiB."""
    model = blocks(24)
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Linear)]
    outside = [layers[index * len(layers) // 18] for index in range(18)]
    pinned = [layer.weight.data.cpu().pin_memory() for layer in outside]
    buffers = [torch.empty_like(layers[0].weight).flatten() for _ in range(2)]
    copies, filled = torch.Stream("cuda"), [torch.Event("cuda") for _ in buffers]

    def fetch(index: int) -> None:
        copies.wait_stream(torch.accelerator.current_stream())
        with copies:
            outside[index].weight.data.copy_(pinned[index], non_blocking=True)
            filled[index % 2].record(copies)

    def prefetch(index: int, layer: nn.Linear) -> None:
        layer.weight.data = buffers[index % 2].view(layer.weight.shape)
        layer.register_forward_pre_hook(lambda *_: filled[index % 2].wait(torch.accelerator.current_stream()))
        layer.register_forward_hook(lambda *_: fetch((index + 2) % len(outside)))

    for index, layer in enumerate(outside):
        prefetch(index, layer)
    fetch(0)
    fetch(1)
    long_run(model, address)


def hog() -> None:
    """Holds all but 4 GiB until its input ends."""
    held = torch.empty(torch.cuda.mem_get_info()[0] - 4 * GIB, device="cuda", dtype=torch.uint8)
    print(len(held), flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
