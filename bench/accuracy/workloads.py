"""Real models with random weights, each with one flaw and its real fix. A workload gives both steps."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

Step = Callable[[], object]
Scope = Callable[[str], AbstractContextManager[Any]]
Pair = tuple[Step, Step]


def both(step: Callable[[bool], object]) -> Pair:
    return lambda: step(False), lambda: step(True)


def graphed(scope: Scope, name: str, eager: Step) -> Pair:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            eager()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        eager()

    def step(fixed: bool) -> None:
        with scope(name):
            (graph.replay if fixed else eager)()

    return both(step)


def frozen(model: nn.Module) -> Any:
    return model.half().cuda().eval().requires_grad_(False)


def classifier_step(model: nn.Module) -> Callable[[Tensor], None]:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def train(images: Tensor) -> None:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), images.new_zeros(len(images), dtype=torch.long)).backward()
        optimizer.step()

    return train


def gpt2(batch: int, length: int) -> tuple[nn.Module, Step]:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6)).bfloat16().cuda()
    tokens = torch.randint(0, 50000, (batch, length)).cuda()

    def backward() -> None:
        model.zero_grad()
        model(tokens, labels=tokens).loss.backward()

    return model, backward


def bert_inference(scope: Scope) -> Pair:
    encoder = frozen(transformers.BertModel(transformers.BertConfig(attn_implementation="sdpa")).encoder)
    hidden = torch.randn(4, 128, 768).half().cuda()
    return graphed(scope, "forward", lambda: encoder(hidden))


def mobilenet_training(scope: Scope) -> Pair:
    train = classifier_step(torchvision.models.mobilenet_v3_small().cuda())
    images = torch.randn(16, 3, 128, 128).cuda()
    return graphed(scope, "train", lambda: train(images))


def gpt2_gradient_logging(scope: Scope) -> Pair:
    model, backward = gpt2(16, 512)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step(fixed: bool) -> None:
        backward()
        with scope("log_gradients"):
            for parameter in model.parameters():
                norm = parameter.grad.norm()
                if not fixed:
                    norm.item()
        optimizer.step()

    return both(step)


def gpt2_optimizer(scope: Scope) -> Pair:
    model, backward = gpt2(4, 256)
    plain = torch.optim.Adam(model.parameters(), lr=1e-5, foreach=False)
    fused = torch.optim.Adam(model.parameters(), lr=1e-5, fused=True)

    def step(fixed: bool) -> None:
        backward()
        with scope("optimizer"):
            (fused if fixed else plain).step()

    return both(step)


def llama_norms(scope: Scope) -> Pair:
    config = transformers.LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=8, use_cache=False)
    model = frozen(transformers.LlamaModel(config))
    tokens = torch.randint(0, 32000, (1, 64)).cuda()
    use_fused = [False]

    def wrap(module: nn.Module) -> None:
        plain = module.forward

        def forward(hidden: Tensor) -> Any:
            with scope("norm"):
                return torch.rms_norm(hidden, (1024,), module.weight, 1e-6) if use_fused[0] else plain(hidden)

        module.forward = forward

    for each in model.modules():
        if type(each).__name__.endswith("RMSNorm"):
            wrap(each)

    def step(fixed: bool) -> None:
        use_fused[0] = fixed
        model(tokens)

    return both(step)


def vit_upload(scope: Scope) -> Pair:
    model = frozen(torchvision.models.vit_b_16())
    pageable = torch.randn(128, 3, 224, 224)
    pinned = pageable.pin_memory()

    def step(fixed: bool) -> None:
        with scope("upload"):
            images = (pinned if fixed else pageable).to("cuda", non_blocking=True)
        model(images.half())

    return both(step)


class Crops(Dataset[Tensor]):
    def __init__(self) -> None:
        self.photo = torch.randint(0, 256, (3, 256, 256), dtype=torch.uint8)
        self.augment = torchvision.transforms.RandomResizedCrop(160)

    def __len__(self) -> int:
        return 1 << 20

    def __getitem__(self, index: int) -> Tensor:
        return self.augment(self.photo)


def resnet_loader(scope: Scope) -> Pair:
    torch.set_num_threads(1)
    train = classifier_step(torchvision.models.resnet50().cuda())
    loaders: list[Iterator[Tensor]] = [
        iter(DataLoader(Crops(), batch_size=64, num_workers=count, pin_memory=True)) for count in (0, 6)
    ]

    def step(fixed: bool) -> None:
        with scope("load_batch"):
            images = next(loaders[fixed])
        train(images.cuda(non_blocking=True).float() / 255)

    return both(step)


def resnet_empty_cache(_: Scope) -> Pair:
    train = classifier_step(torchvision.models.resnet18().cuda())
    images = torch.randn(128, 3, 224, 224).cuda()

    def step(fixed: bool) -> None:
        train(images)
        if not fixed:
            torch.cuda.empty_cache()

    return both(step)


def lstm_training(scope: Scope) -> Pair:
    cell = nn.LSTMCell(256, 512).cuda()
    sequence = torch.randn(40, 32, 256).cuda()

    def train() -> None:
        cell.zero_grad()
        state = None
        for item in sequence:
            state = cell(item, state)
        assert state is not None
        state[0].square().mean().backward()

    return graphed(scope, "train", train)


def convnext_accuracy(scope: Scope) -> Pair:
    model = frozen(torchvision.models.convnext_tiny())
    images, labels = torch.randn(64, 3, 224, 224).half().cuda(), torch.randint(0, 1000, (64,)).cuda()

    def step(fixed: bool) -> None:
        guesses = model(images).argmax(1)
        with scope("count_correct"):
            for guess, label in zip(guesses, labels, strict=True):
                correct = guess == label
                if not fixed:
                    correct.item()

    return both(step)


def gpt2_compiled_activation(scope: Scope) -> Pair:
    model = frozen(transformers.GPT2Model(transformers.GPT2Config(use_cache=False)))
    tokens = torch.randint(0, 50000, (1, 128)).cuda()
    gelu = model.h[0].mlp.act.forward
    versions = [gelu, torch.compile(gelu)]
    chosen = [gelu]

    def activation(hidden: Tensor) -> Any:
        with scope("activation"):
            return chosen[0](hidden)

    for block in model.h:
        block.mlp.act.forward = activation

    def step(fixed: bool) -> None:
        chosen[0] = versions[fixed]
        model(tokens)

    return both(step)


WORKLOADS: dict[str, tuple[Callable[[Scope], Pair], str]] = {
    "bert-inference": (bert_inference, "graph@forward"),
    "mobilenet-training": (mobilenet_training, "graph@train"),
    "gpt2-gradient-logging": (gpt2_gradient_logging, "no-sync@log_gradients"),
    "gpt2-optimizer": (gpt2_optimizer, "fuse@optimizer"),
    "llama-norms": (llama_norms, "fuse@norm"),
    "vit-upload": (vit_upload, "pin"),
    "resnet-loader": (resnet_loader, "offload-host@load_batch"),
    "resnet-empty-cache": (resnet_empty_cache, "pool"),
    "lstm-training": (lstm_training, "graph@train"),
    "convnext-accuracy": (convnext_accuracy, "no-sync@count_correct"),
    "gpt2-compiled-activation": (gpt2_compiled_activation, "fuse@activation"),
}
