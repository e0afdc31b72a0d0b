"""The programs that spilling.py times. The first argument names one, which prints JSON."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from turns import serve, timed_ms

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


def training() -> dict[str, Any]:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.use_deterministic_algorithms(True)
    layers = [
        nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, norm_first=True, device="cuda") for _ in range(12)
    ]
    model = nn.Sequential(nn.Embedding(8192, 1024), *layers, nn.Linear(1024, 8192)).cuda()
    optimiser, losses = torch.optim.Adam(model.parameters(), 1e-4), []

    def step() -> None:
        words = torch.randint(8192, (8, 257), device="cuda")
        loss = nn.functional.cross_entropy(model(words[:, :-1]).flatten(0, 1), words[:, 1:].flatten())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item().hex())

    return {"ms": step_times(step, 10), "losses": losses, "peak": torch.cuda.max_memory_allocated()}


def hog() -> None:
    """Holds all but 4 GiB until its input ends."""
    held = torch.empty(torch.cuda.mem_get_info()[0] - 4 * GIB, device="cuda", dtype=torch.uint8)
    print(len(held), flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    torch.manual_seed(0)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
