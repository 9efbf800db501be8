"""From a backbone's maps to the encoder's levels, and from those to mask features."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from ...ops.masks import resize_maps
from .structures import Levels


def group_norm(width: int) -> nn.GroupNorm:
    """Official models have 32 groups of 8. On the CPU, groups of 16 train several times faster."""
    return nn.GroupNorm(32 if width >= 256 else width // 16, width)


def nearest_map(backbone: Any, stride: int) -> str:
    """Among equals, as in a plain ViT, the deepest map wins."""
    shapes = backbone.output_shape()
    return min(reversed(shapes), key=lambda name: abs(math.log(shapes[name].stride / stride)))


class Projection(nn.Module):
    """Reads the backbone's map that is nearest to `stride` and brings it to `width` channels."""

    def __init__(self, backbone: Any, stride: int, width: int, bias: bool = True) -> None:
        super().__init__()
        self.source, self.stride = nearest_map(backbone, stride), stride
        shape = backbone.output_shape()[self.source]
        if stride >= 2 * shape.stride:  # Deformable DETR's extra level.
            self.conv = nn.Conv2d(shape.channels, width, 3, stride=2, padding=1, bias=bias)
        else:
            self.conv = nn.Conv2d(shape.channels, width, 1, bias=bias)
        self.norm = group_norm(width)
        nn.init.xavier_uniform_(self.conv.weight)

    def forward(self, maps: dict[str, Tensor], image_size: Sequence[int]) -> Tensor:
        size = tuple(-(-side // self.stride) for side in image_size)
        return resize_maps(self.norm(self.conv(maps[self.source])), size)


class MaskFeatures(nn.Module):
    """Mask2Former's top-down step: the finest encoded level joins a finer backbone map."""

    def __init__(self, backbone: Any, stride: int, width: int) -> None:
        super().__init__()
        self.lateral = Projection(backbone, stride, width, bias=False)
        self.conv = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = group_norm(width)
        self.output = nn.Conv2d(width, width, 1)

    def forward(self, maps: dict[str, Tensor], levels: Levels, image_size: Sequence[int]) -> Tensor:
        lateral = self.lateral(maps, image_size)
        joined = lateral + resize_maps(levels.maps()[-1], lateral.shape[-2:])
        return self.output(self.norm(self.conv(joined)).relu_())
