"""The training programs that spilling.py times. The arguments are the name of one and the address of turns."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from turns import wait_for_turn

STEPS = 14
STEPS_BEFORE_TURN = 2  # these compile, and make the optimizer's state


class Steps:
    """Times a program's steps. After the first few it waits for its turn, and after the last it answers."""

    def __init__(self) -> None:
        self.losses: list[str] = []
        self.ms: list[float] = []
        self.started = time.perf_counter()

    def end(self, loss: float) -> None:
        torch.cuda.synchronize()
        self.ms.append((time.perf_counter() - self.started) * 1e3)
        self.losses.append(loss.hex())
        if len(self.ms) == STEPS_BEFORE_TURN:
            self.answer = wait_for_turn(sys.argv[2])
        if len(self.ms) == STEPS:
            self.answer({"ms": self.ms, "losses": self.losses, "peak": torch.cuda.max_memory_reserved()})
        self.started = time.perf_counter()


def train(optimiser: torch.optim.Optimizer, next_loss: Callable[[], Any]) -> None:
    steps = Steps()
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = next_loss()
        loss.backward()
        optimiser.step()
        steps.end(loss.item())


def eager() -> None:
    """A transformer in fp32, with Adam."""
    torch.use_deterministic_algorithms(True)
    layers = [
        nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, norm_first=True, device="cuda") for _ in range(12)
    ]
    model = nn.Sequential(nn.Embedding(8192, 1024), *layers, nn.Linear(1024, 8192)).cuda()

    def next_loss() -> Tensor:
        words = torch.randint(8192, (8, 257), device="cuda")
        return nn.functional.cross_entropy(model(words[:, :-1]).flatten(0, 1), words[:, 1:].flatten())

    train(torch.optim.Adam(model.parameters(), 1e-4), next_loss)


def compiled() -> None:
    """An encoder under autocast and torch.compile, with expandable segments. Its atomic sums vary from run to run."""
    os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
    layers = [nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True) for _ in range(4)]
    body, head = nn.Sequential(nn.Embedding(30522, 512), *layers).cuda(), nn.Linear(512, 4).cuda()
    model = torch.compile(lambda words: head(body(words).mean(1)))

    def next_loss() -> Tensor:
        words, labels = torch.randint(30522, (512, 256)).cuda(), torch.randint(4, (512,)).cuda()
        with torch.autocast("cuda", torch.bfloat16):
            return nn.functional.cross_entropy(model(words), labels)

    train(torch.optim.AdamW([*body.parameters(), *head.parameters()], 1e-4), next_loss)


def lora() -> None:
    """A Llama of 1.1 billion parameters in bf16, through Hugging Face's Trainer."""
    from peft import LoraConfig, get_peft_model
    from transformers import AutoModelForCausalLM, LlamaConfig, Trainer, TrainerCallback, TrainingArguments

    torch.use_deterministic_algorithms(True)
    shape = LlamaConfig(hidden_size=2048, intermediate_size=5632, num_hidden_layers=22, num_key_value_heads=4)
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(shape, dtype=torch.bfloat16)
    model = get_peft_model(model, LoraConfig(r=16, task_type="CAUSAL_LM"))
    texts = [{"input_ids": words, "labels": words} for words in torch.randint(32000, (4 * STEPS, 512)).tolist()]
    steps = Steps()

    def on_log(*_: object, logs: dict[str, float], **__: object) -> None:
        if "loss" in logs:
            steps.end(float(logs["loss"]))

    timer = type("Timer", (TrainerCallback,), {"on_log": on_log})
    with tempfile.TemporaryDirectory() as folder:
        options = TrainingArguments(
            folder, per_device_train_batch_size=4, max_steps=STEPS, bf16=True, logging_steps=1, save_strategy="no"
        )
        Trainer(model, options, train_dataset=texts, callbacks=[timer()]).train()


if __name__ == "__main__":
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
