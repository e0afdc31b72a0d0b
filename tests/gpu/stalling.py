"""ResNet-50 at batch 1, or with `generate` a small Llama, with stalls: [generate] STEPS [STALL@STEP]..."""

import gc
import sys
import time

import torch
import torchvision

KEPT = []


def sleep():
    time.sleep(0.05)


def collect():
    gc.collect()


def load():
    torch.fft.fft(torch.ones(1000, device="cuda"))


def allocate():
    KEPT.extend(torch.empty(256 << 20, dtype=torch.uint8, device="cuda") for _ in range(64))
    KEPT.clear()
    torch.cuda.empty_cache()


def kernel():
    torch.cuda._sleep(100_000_000)


def make_step(generates):
    if not generates:
        model, frame = torchvision.models.resnet50().cuda().eval(), torch.randn(1, 3, 224, 224).cuda()
        return lambda: model(frame).argmax().item()
    from transformers import LlamaConfig, LlamaForCausalLM

    with torch.device("cuda"):
        size = {"hidden_size": 1024, "intermediate_size": 2816, "num_hidden_layers": 12, "num_attention_heads": 16}
        llama, prompt = LlamaForCausalLM(LlamaConfig(**size)).bfloat16().eval(), torch.randint(3, 999, (1, 128))
    return lambda n=32: llama.generate(prompt, max_new_tokens=n, min_new_tokens=n, do_sample=False, pad_token_id=0)


def main():
    words = [word for word in sys.argv[1:] if word != "generate"]
    stalls = {int(step): globals()[name] for name, step in (word.split("@") for word in words[1:])}
    step = make_step("generate" in sys.argv)
    torch.cuda._sleep(1)
    for number in range(1, int(words[0]) + 1):
        if number in stalls:
            start = time.perf_counter()
            stalls[number]()
            print(f"{stalls[number].__name__} took the host {(time.perf_counter() - start) * 1e3:.1f} ms")
        step()


if __name__ == "__main__":
    with torch.no_grad():
        main()
