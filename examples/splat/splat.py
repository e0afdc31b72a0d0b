"""A Gaussian-splatting training step, written the natural way. Each flag is one stage of docs/tutorial.md."""

import argparse
from collections.abc import Collection, Sequence

import torch
from raster import Rasteriser
from scene import CHANNELS, KEYS, Scene, View, interpolate, place, project
from torch import Tensor

STAGES = {
    "fuse": "interpolate all poses in one kernel",
    "keep-hidden": "do not wait to learn which splats are in view",
    "fixed-room": "do not wait to learn how many pairs there are",
    "late-loss": "read the loss at the end",
    "split": "a backward kernel for each sensor, with bounded registers",
    "balance": "cut full tiles into pieces",
}
VIEWS = (View("camera", 1280, 720, 900), View("lidar", 1024, 128, 490))


def rasterisers(views: Sequence[View], stages: Collection[str], piece: int = 512) -> list[Rasteriser]:
    choices = ("keep-hidden" in stages, "fixed-room" in stages, "split" in stages)
    return [Rasteriser(view, *choices, piece if "balance" in stages else None) for view in views]


def render(scene: Scene, rasters: Sequence[Rasteriser], time: float, fused: bool) -> list[Tensor]:
    centres, axes = place(scene, interpolate(scene.keys, time, fused))
    return [
        each.render(*project(centres, axes, scene.opacities, each.view), scene.features[each.view.sensor])
        for each in rasters
    ]


def log_loss(losses: list[Tensor], loss: Tensor, late: bool) -> None:
    losses.append(loss.detach() if late else loss.detach().cpu())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, effect in STAGES.items():
        parser.add_argument(f"--{name}", dest="stages", action="append_const", const=name, default=[], help=effect)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()
    torch.manual_seed(0)
    scene, rasters = Scene(300_000, 24).cuda(), rasterisers(VIEWS, options.stages)
    targets = [torch.rand(each.rows * each.columns, CHANNELS[each.view.sensor], 1).cuda() for each in rasters]
    optimiser = torch.optim.Adam(scene.parameters(), 1e-3, fused=True)
    losses: list[Tensor] = []
    for step in range(options.steps):
        images = render(scene, rasters, 0.05 * step % (KEYS - 1), "fuse" in options.stages)
        loss = torch.stack([(image - goal).square().mean() for image, goal in zip(images, targets, strict=True)]).sum()
        log_loss(losses, loss, "late-loss" in options.stages)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    if any(each.overflowed for each in rasters):
        raise SystemExit("the scene outgrew the room that its first step asked for")
    print(f"loss {float(losses[0]):.6f} to {float(losses[-1]):.6f}")


if __name__ == "__main__":
    main()
