"""A street of Gaussians, some on moving actors, and how a camera and a lidar see them."""

from dataclasses import dataclass

import kernels
import torch
from torch import Tensor
from torch.nn.functional import normalize

CHANNELS = {"camera": 3, "lidar": 48}
KEYS = 8


@dataclass(frozen=True)
class View:
    sensor: str
    width: int
    height: int
    focal: float  # pixels for each unit of slope, or for a lidar each radian


class Scene(torch.nn.Module):
    """Actor 0 is the street. As in real scenes, detail crowds around the actors and the horizon."""

    def __init__(self, count: int, actors: int) -> None:
        super().__init__()
        actor = torch.randint(1, actors, (count,)) * (torch.rand(count) < 0.4)
        street = torch.randn(count, 3) * torch.tensor([12.0, 1.5, 25.0]) + torch.tensor([0.0, 0.0, 30.0])
        self.means = torch.nn.Parameter(torch.where(actor[:, None] == 0, street, 0.7 * torch.randn(count, 3)))
        self.log_scales = torch.nn.Parameter(0.4 * torch.randn(count, 3) - 3.2)
        self.turns = torch.nn.Parameter(torch.randn(count, 4))
        self.opacities = torch.nn.Parameter(torch.randn(count) - 2)
        self.features = torch.nn.ParameterDict({name: torch.rand(count, size) for name, size in CHANNELS.items()})
        starts = torch.rand(actors, 1, 3) * torch.tensor([24.0, 0.0, 45.0]) + torch.tensor([-12.0, 0.5, 12.0])
        moves = torch.cat([0.3 * torch.randn(actors, KEYS, 3), 0.1 * torch.randn(actors, KEYS, 4)], -1).cumsum(1)
        moves[0] = starts[0] = 0
        turns = normalize(moves[..., 3:] + torch.tensor([1.0, 0.0, 0.0, 0.0]), dim=-1)
        self.register_buffer("actor", actor)
        self.register_buffer("keys", torch.cat([starts + moves[..., :3], turns], -1))


def interpolate(keys: Tensor, time: float, fused: bool) -> Tensor:
    index, blend = int(time), time % 1.0
    if fused:
        poses = keys.new_empty(len(keys), 7)
        kernels.launch(
            "interpolate_poses", len(keys) // kernels.THREADS + 1, keys, len(keys), KEYS, index, blend, poses
        )
        return poses
    return torch.stack([interpolate_one(track[index], track[index + 1], blend) for track in keys])


def interpolate_one(start: Tensor, end: Tensor, blend: float) -> Tensor:
    cosine = (start[3:] * end[3:]).sum()
    angle = cosine.abs().clamp(max=0.99999).acos()
    turn = ((1 - blend) * angle).sin() * start[3:] + (blend * angle).sin().copysign(cosine) * end[3:]
    return torch.cat([start[:3].lerp(end[:3], blend), turn / angle.sin()])


def rotate(turns: Tensor, vectors: Tensor) -> Tensor:
    twice = 2 * torch.linalg.cross(turns[..., 1:], vectors)
    rotated: Tensor = vectors + turns[..., :1] * twice + torch.linalg.cross(turns[..., 1:], twice)
    return rotated


def place(scene: Scene, poses: Tensor) -> tuple[Tensor, Tensor]:
    """Each Gaussian's centre and its three scaled axes, as the sensors at the origin see them."""
    pose = poses[scene.actor]
    axes = rotate(normalize(scene.turns)[:, None], torch.diag_embed(scene.log_scales.exp()))
    return pose[:, :3] + rotate(pose[:, 3:], scene.means), rotate(pose[:, None, 3:], axes)


def project(centres: Tensor, axes: Tensor, opacities: Tensor, view: View) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the splats, their depths, and their radii in pixels, which are 0 for those behind the sensor."""
    x, y, z = centres[:, 0:1], centres[:, 1:2], centres[:, 2:3].clamp(min=1)
    dx, dy, dz = axes.unbind(-1)
    if view.sensor == "camera":
        u, v, depth = x / z, y / z, z
        du, dv = (dx - u * dz) / z, (dy - v * dz) / z
    else:
        flat = torch.hypot(x, z)
        u, v, depth = torch.atan2(x, z), torch.atan2(y, flat), torch.hypot(flat, y)
        du, dv = (z * dx - x * dz) / flat**2, (flat * dy - y * (x * dx + z * dz) / flat) / depth**2
    a, b, c = (view.focal**2 * each.sum(1, keepdim=True) for each in (du * du, du * dv, dv * dv))
    a, c = a + 0.3, c + 0.3  # at least a pixel wide
    centre = torch.cat([view.focal * u + view.width / 2, view.focal * v + view.height / 2], 1)
    splats = torch.cat([centre, torch.cat([c, -b, a], 1) / (a * c - b * b), 0.99 * opacities.sigmoid()[:, None]], 1)
    radii = 3.4 * torch.maximum(a, c).sqrt() * (centres[:, 2:3] > 1)  # beyond which none is visible
    return splats, depth.detach().flatten().contiguous(), radii.detach()
