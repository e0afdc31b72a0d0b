"""Adam, AdamW and SGD update all weights in one kernel.

It is decided at the first step, when the weights are where they stay. A GradScaler is not told, and so goes on
unscaling by itself: fused SGD with a scaler can give NaN.
"""

from __future__ import annotations

from typing import Any

import torch

from unstall_hook import optimizers, sites
from unstall_hook.journal import Remedy
from unstall_hook.tensors import on_accelerator

REMEDY = Remedy("fused-optimizer")
MADE_AT = "_unstall_made_at"


def can_be_fused(weight: Any, state: dict[str, Any]) -> bool:
    beside = [each for each in (weight.grad, *state.values()) if isinstance(each, torch.Tensor) and each.dim() > 0]
    alike = all(each.layout == torch.strided and each.stride() == weight.stride() for each in beside)
    return type(weight) is torch.nn.Parameter and weight.is_floating_point() and on_accelerator(weight) and alike


def fuse(optimizer: Any, site: sites.Site | None) -> None:
    groups = optimizer.param_groups
    weights = [weight for group in groups for weight in group["params"]]
    if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD):
        REMEDY.decline(f"{type(optimizer).__name__} has no fused form")
    elif any(group["fused"] is not None or group["foreach"] is not None or group["differentiable"] for group in groups):
        REMEDY.decline("the program chooses the optimizer's form itself")
    elif not all(can_be_fused(weight, optimizer.state.get(weight, {})) for weight in weights):
        REMEDY.decline("some weights are not dense tensors on the GPU, laid out as their gradients are")
    elif REMEDY.take("Add fused=True", site):
        for weight, state in optimizer.state.items():
            if "step" in state:
                state["step"] = torch.as_tensor(state["step"], dtype=torch.float32, device=weight.device)
        for group in groups:
            group["fused"] = True


def before_step(optimizer: Any, *_: Any) -> None:
    if not torch.compiler.is_compiling() and MADE_AT in optimizer.__dict__:
        with REMEDY.guard():
            fuse(optimizer, optimizer.__dict__.pop(MADE_AT))


def for_torch() -> None:
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    optimizers.on_each(lambda optimizer: setattr(optimizer, MADE_AT, sites.users_line()))
    register_optimizer_step_pre_hook(before_step)
