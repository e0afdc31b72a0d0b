"""An ordinary PyTorch training loop with no annotations, and the flaws that ordinary loops have."""

import torch
import torchvision
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

STEPS = 60
BATCH = 64


class Photos(Dataset[tuple[Tensor, int]]):
    def __init__(self) -> None:
        self.photos = torch.randint(0, 256, (256, 3, 160, 160), dtype=torch.uint8)

    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        top, left = torch.randint(0, 32, (2,)).tolist()
        crop = self.photos[index % 256, :, top : top + 128, left : left + 128]
        return crop.flip(2).float() / 255, index % 10


def clip_gradients(model: nn.Module) -> None:
    for parameter in model.parameters():
        if parameter.grad is not None and parameter.grad.norm().item() > 1:
            parameter.grad /= parameter.grad.norm()


def train_step(model: nn.Module, optimizer: torch.optim.Optimizer, photos: Tensor, labels: Tensor) -> float:
    loss = nn.functional.cross_entropy(model(photos.cuda()), labels.cuda())
    optimizer.zero_grad()
    loss.backward()
    clip_gradients(model)
    optimizer.step()
    return float(loss.item())


def main() -> None:
    model = torchvision.models.resnet18(num_classes=10).cuda()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for photos, labels in DataLoader(Photos(), batch_size=BATCH):
        loss = train_step(model, optimizer, photos, labels)
    print(f"loss {loss:.3f}")


if __name__ == "__main__":
    main()
