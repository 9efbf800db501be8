"""A fine convolutional branch, for backbones whose finest map is too coarse for edges."""

from typing import Any

from torch import Tensor, nn

from .timm_backbone import MapShape


class WithDetail(nn.Module):
    """Adds a stride-4 map, computed from the image by three convolutions, to a backbone's."""

    def __init__(self, backbone: Any, width: int = 64) -> None:
        super().__init__()
        self.backbone, self.width = backbone, width
        self.size_divisibility = backbone.size_divisibility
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
        return {"detail": MapShape(self.width, 4)} | self.backbone.output_shape()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return {"detail": self.detail(images)} | self.backbone(images)
