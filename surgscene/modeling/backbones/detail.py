"""A fine convolutional branch, for backbones whose finest map is too coarse for edges."""

from typing import Any

import torch
from torch import Tensor, nn

from .timm_backbone import MapShape

_CODE_WIDTH = 16


class WithDetail(nn.Module):
    """Adds a stride-4 map, computed from the image by three convolutions, to a backbone's.

    With `coordinates` the map also holds each cell's place, by which masks tell two tools apart.
    """

    def __init__(self, backbone: Any, width: int = 64, coordinates: bool = False) -> None:
        super().__init__()
        self.backbone, self.width, self.coordinates = backbone, width, coordinates
        self.size_divisibility = getattr(backbone, "size_divisibility", 0)
        layers: list[nn.Module] = []
        for before, after, stride in (
            (3, width // 2, 2),
            (width // 2, width, 2),
            (width, width, 1),
        ):
            layers += [
                nn.Conv2d(before, after, 3, stride, 1),
                nn.GroupNorm(1, after),
                nn.ReLU(True),
            ]
        self.detail = nn.Sequential(*layers)

    def output_shape(self) -> dict[str, MapShape]:
        return {
            "detail": MapShape(self.width + self.coordinates * _CODE_WIDTH, 4)
        } | self.backbone.output_shape()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        detail = self.detail(images)
        if self.coordinates:
            detail = torch.cat([detail, _place_code(detail)], 1)
        return {"detail": detail} | self.backbone(images)


def _place_code(like: Tensor) -> Tensor:
    """[B, 16, H, W] waves in x and y, from half a turn to two turns across the map."""
    batch, _, height, width = like.shape
    y, x = ((torch.arange(n, device=like.device) + 0.5) / n for n in (height, width))
    places = torch.cartesian_prod(y, x).view(1, height, width, 2, 1)
    angles = (places * torch.pi * torch.arange(1, 5, device=like.device)).flatten(3)
    code = torch.cat([angles.sin(), angles.cos()], 3).to(like.dtype)
    return code.expand(batch, -1, -1, -1).permute(0, 3, 1, 2)
