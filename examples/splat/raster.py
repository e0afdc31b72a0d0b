"""Sorts splats into tiles and blends them, with a backward pass of its own."""

from dataclasses import dataclass, field
from typing import Any

import kernels
import torch
from scene import View
from torch import Tensor

SIDE = 16


@dataclass
class Rasteriser:
    view: View
    keep_hidden: bool = False  # no sync to drop the splats that are out of view
    fixed_room: bool = False  # no sync to count the pairs of splat and tile, but for the first time
    split: bool = False  # a backward kernel for each sensor
    piece: int | None = None  # the most splats that one block blends
    room: int = field(default=0, init=False)
    overflowed: Tensor | bool = field(default=False, init=False)

    @property
    def columns(self) -> int:
        return self.view.width // SIDE

    @property
    def rows(self) -> int:
        return self.view.height // SIDE

    def render(self, splats: Tensor, depths: Tensor, radii: Tensor, features: Tensor) -> Tensor:
        """Gives the image by tile, channel and pixel."""
        centres = splats.detach()[:, :2]
        boxes = torch.cat([((centres - radii) / SIDE).floor(), ((centres + radii) / SIDE).ceil()], 1)
        boxes[:, 0::2].clamp_(0, self.columns)
        boxes[:, 1::2].clamp_(0, self.rows)
        boxes = (boxes * (radii > 0)).int()
        counts = (boxes[:, 2:] - boxes[:, :2]).prod(1)
        if not self.keep_hidden:
            splats, depths, features, boxes, counts = self.cull(counts, splats, depths, features, boxes, counts)
        order, starts = self.sort(boxes, depths, counts.cumsum(0))
        image: Tensor = Blend.apply(self, order, *self.cut(starts), splats, features)
        return image

    @staticmethod
    def cull(counts: Tensor, *tables: Tensor) -> list[Tensor]:
        visible = counts.nonzero().flatten()
        return [each.index_select(0, visible) for each in tables]

    def count_pairs(self, ends: Tensor) -> int:
        if not self.fixed_room:
            return int(ends[-1])
        self.room = self.room or int(ends[-1]) * 5 // 4
        self.overflowed = (ends[-1] > self.room) | self.overflowed
        return self.room

    def sort(self, boxes: Tensor, depths: Tensor, ends: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the splats of all tiles in order, and where each tile starts."""
        room, tiles = self.count_pairs(ends), self.columns * self.rows
        keys, owners = ends.new_full((room,), tiles << 32), boxes.new_empty(room)
        blocks = len(boxes) // kernels.THREADS + 1
        kernels.launch("list_pairs", blocks, boxes, depths, ends, len(boxes), self.columns, room, keys, owners)
        keys, places = keys.sort(stable=True)
        return owners[places], torch.searchsorted(keys, torch.arange(tiles + 1, device=keys.device) << 32)

    def cut(self, starts: Tensor) -> tuple[Tensor, Tensor]:
        """Gives the pieces, of which any that are to spare are empty, and each tile's first."""
        tiles = len(starts) - 1
        if self.piece is None:
            firsts = torch.arange(tiles + 1, device=starts.device)
            return torch.stack([firsts[:-1], starts[:-1], starts[1:]], 1).int(), firsts.int()
        firsts = torch.nn.functional.pad((starts.diff() // self.piece + 1).cumsum(0), (1, 0))
        numbers = torch.arange(tiles + (self.room or int(starts[-1])) // self.piece, device=starts.device)
        tile = (torch.searchsorted(firsts, numbers, right=True) - 1).clamp(max=tiles - 1)
        begins = starts[tile] + (numbers - firsts[tile]) * self.piece
        return torch.stack([tile, begins, torch.minimum(begins + self.piece, starts[tile + 1])], 1).int(), firsts.int()


class Blend(torch.autograd.Function):
    @staticmethod
    def forward(
        state: Any, raster: Rasteriser, order: Tensor, pieces: Tensor, firsts: Tensor, splats: Tensor, features: Tensor
    ) -> Tensor:
        channels = features.shape[1]
        colours, clears = splats.new_empty(len(pieces), channels, SIDE**2), splats.new_empty(len(pieces), SIDE**2)
        state.raster = raster
        state.arguments = (pieces, order, splats.detach(), features.detach(), raster.columns, channels, colours, clears)
        kernels.launch(f"blend_{raster.view.sensor}", len(pieces), *state.arguments)
        kernels.launch("join_pieces", len(firsts) - 1, firsts, channels, colours, clears)
        return colours.index_select(0, firsts[:-1])

    @staticmethod
    def backward(state: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        pieces, _, splats, features = state.arguments[:4]
        d_splats, d_features = torch.zeros_like(splats), torch.zeros_like(features)
        name = f"backward_{state.raster.view.sensor if state.raster.split else 'any'}"
        kernels.launch(name, len(pieces), *state.arguments, d_image.contiguous(), d_splats, d_features)
        return None, None, None, None, d_splats, d_features
