"""Keyword spotting: a convolutional network on spectrograms that the dataset computes, with a checkpoint each epoch."""

from typing import Any

import numpy as np
import torch
from clock import EXPERT, STEPS, Clock
from torch import nn


class Utterances(torch.utils.data.Dataset):
    def __len__(self) -> int:
        return 60_000

    def __getitem__(self, index: int) -> tuple[Any, int]:
        word = index % 35
        wave = np.sin(np.arange(16_000) * (0.05 + word / 40)) + np.random.default_rng(index).normal(0, 2, 16_000)
        frames = np.lib.stride_tricks.sliding_window_view(wave, 254)[::124] * np.hanning(254)
        return torch.from_numpy(np.log1p(np.abs(np.fft.rfft(frames)))).float()[None], word


def stage(before: int, after: int) -> nn.Module:
    sizes = [(before, after), (after, after)]
    layers = [(nn.Conv2d(*size, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.SiLU()) for size in sizes]
    return nn.Sequential(*layers[0], *layers[1], nn.AvgPool2d(2))


def main() -> None:
    stages = [stage(*size) for size in [(1, 64), (64, 128), (128, 256), (256, 512)]]
    model = nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 35)).cuda()
    if EXPERT:
        model = model.to(memory_format=torch.channels_last)
        loader = torch.utils.data.DataLoader(Utterances(), 128, shuffle=True, num_workers=8, pin_memory=True)
    else:
        loader = torch.utils.data.DataLoader(Utterances(), 128, shuffle=True)
    optimizer, clock = torch.optim.AdamW(model.parameters(), 3e-4), Clock()
    while True:
        for spectrograms, words in loader:
            with torch.autocast("cuda", torch.bfloat16, enabled=EXPERT):
                loss = nn.functional.cross_entropy(model(spectrograms.cuda()), words.cuda())
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 5)
            optimizer.step()
            clock.tick()
            if clock.count == STEPS:
                return
        torch.save(model.state_dict(), "keywords.pt")


if __name__ == "__main__":
    main()
