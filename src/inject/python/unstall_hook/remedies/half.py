"""Each model runs under autocast, and its results are cast back to fp32. In JAX, so does each product."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from unstall_hook import sites
from unstall_hook.journal import Remedy

if TYPE_CHECKING:
    from unstall_hook.models import Model, Run

REMEDY = Remedy("half")
BY_LIBRARY = {"trainer": "TrainingArguments(..., bf16=True)", "lightning": 'Trainer(..., precision="bf16-mixed")'}


def treat(model: Model, run: Run) -> Run | None:
    import torch

    from unstall_hook.tensors import is_capturing, map_tensors

    weight = next(model.module.parameters())
    device = weight.device.type
    has_bf16 = device != "cuda" or torch.cuda.get_device_capability(weight.device) >= (8, 0)
    dtype = torch.bfloat16 if has_bf16 else torch.float16
    # Accelerate puts its autocast inside the model.
    if torch.is_autocast_enabled(device) or any(hasattr(part, "_original_forward") for part in model.module.modules()):
        REMEDY.decline("the program uses autocast itself")
    elif any(each.is_floating_point() and each.dtype != torch.float32 for each in model.module.parameters()):
        REMEDY.decline("the model's weights are not all fp32")
    elif not has_bf16 and torch.is_grad_enabled():
        REMEDY.decline("this card has no bf16, and training in fp16 needs a GradScaler")
    elif REMEDY.take(BY_LIBRARY.get(model.library, f'Put it under: with torch.autocast("cuda", {dtype}):'), model.site):

        def in_half(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            if torch.is_autocast_enabled(device):
                return run(module, args, kwargs)
            with torch.autocast(device, dtype, cache_enabled=not is_capturing()):
                result = run(module, args, kwargs)
            # cuDNN's recurrent layers give fp16 whatever was asked for.
            return map_tensors(lambda each: each.float() if each.dtype in (dtype, torch.float16) else each, result)

        return in_half
    return None


def for_torch() -> None:
    from unstall_hook import models

    models.treat_each(models.Layer.TENSORS, REMEDY, treat)


class JaxProducts:
    """Rewrites products as they are traced, and so before they are differentiated.

    Their results are rounded to bf16 too. XLA fuses the casts, so that activations then lie in memory as bf16.
    """

    def __init__(self) -> None:
        self.are_halved: bool | None = None  # the first product decides, since later ones in bf16 may be our own

    def suits(self, left: Any, right: Any, precision: object) -> bool:
        types = {str(left.dtype), str(right.dtype)}
        if self.are_halved is None and types & {"bfloat16", "float16"}:
            self.are_halved = False
            REMEDY.decline("the program computes in half precision itself")
        if types != {"float32"} or max(left.ndim, right.ndim) < 2:
            return False
        if precision is not None:
            REMEDY.decline("the program sets the precision of its products")
            return False
        if self.are_halved is None:
            how = "Give the layers dtype=jnp.bfloat16, or cast each product's operands to it"
            self.are_halved = REMEDY.take(how, sites.users_line())
        return self.are_halved

    def around(self, bind: Callable[..., Any]) -> Callable[..., Any]:
        from jax import lax, numpy

        def bind_in_half(left: Any, right: Any, **settings: Any) -> Any:
            suits = False
            with REMEDY.guard():
                suits = self.suits(left, right, settings["precision"])
            if not suits:
                return bind(left, right, **settings)
            halves = (lax.convert_element_type(each, numpy.bfloat16) for each in (left, right))
            return lax.convert_element_type(bind(*halves, **settings | {"preferred_element_type": None}), numpy.float32)

        return bind_in_half


def for_jax() -> None:
    from jax import lax

    products = JaxProducts()
    for primitive in (lax.dot_general_p, lax.conv_general_dilated_p):
        primitive.bind = products.around(primitive.bind)
