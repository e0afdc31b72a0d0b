"""Checks every stage's images and gradients against autograd, on a scene small enough to blend densely."""

import torch
from raster import SIDE
from scene import Scene, View, interpolate, place, project
from splat import STAGES, rasterisers, render
from torch import Tensor

VIEWS = (View("camera", 48, 32, 60), View("lidar", 32, 16, 20))
TIME = 2.3


def blend_densely(splats: Tensor, depths: Tensor, radii: Tensor, features: Tensor, view: View) -> Tensor:
    order = depths.argsort(stable=True)
    x, y, a, b, c, opacity = splats[order].T[:, :, None, None]
    dx = torch.arange(view.width, device=x.device) + 0.5 - x
    dy = torch.arange(view.height, device=x.device)[:, None] + 0.5 - y
    alpha = opacity * (-0.5 * (a * dx * dx + c * dy * dy) - b * dx * dy).exp()
    alpha = alpha * (alpha >= 1 / 255) * (radii[order, :, None] > 0)
    image = torch.einsum("nyx,nc->cyx", alpha * (1 - alpha).cumprod(0) / (1 - alpha), features[order])
    tiles = image.unflatten(1, (-1, SIDE)).unflatten(3, (-1, SIDE))
    return tiles.permute(1, 3, 0, 2, 4).flatten(0, 1).flatten(2)


def results(scene: Scene, images: list[Tensor]) -> list[Tensor]:
    loss = torch.stack([(image - 0.5).square().mean() for image in images]).sum()
    return [*images, *torch.autograd.grad(loss, list(scene.parameters()))]


def main(device: str = "cuda") -> None:
    torch.manual_seed(0)
    scene = Scene(400, 4).to(device)
    scene.log_scales.data += 2.5
    centres, axes = place(scene, interpolate(scene.keys, TIME, False))
    dense = [
        blend_densely(*project(centres, axes, scene.opacities, each), scene.features[each.sensor], each)
        for each in VIEWS
    ]
    expected = results(scene, dense)
    for count in range(len(STAGES) + 1):
        stages = list(STAGES)[:count]
        found = results(scene, render(scene, rasterisers(VIEWS, stages, piece=40), TIME, "fuse" in stages))
        error = max(float(((a - b).norm() / b.norm()).detach()) for a, b in zip(found, expected, strict=True))
        print(f"{stages[-1] if stages else 'natural':12} largest relative error {error:.1e}")
        if not error < 2e-3:
            raise SystemExit("this stage disagrees with autograd")


if __name__ == "__main__":
    main()
