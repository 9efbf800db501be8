"""HCT+'s adapters (section III-D). Both start by adding nothing."""

import torch
from torch import Tensor, nn

from ...ops.depthwise import depthwise_conv3d
from .pooling_attention import Grid, to_volume, with_class_token


def _zero(layer: nn.Linear) -> nn.Linear:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class TemporalAdapter(nn.Module):
    """T-Ada: a depthwise 3x1x1 convolution at half the width."""

    def __init__(self, width: int, grid: Grid) -> None:
        super().__init__()
        self.grid = grid
        self.down = nn.Linear(width, width // 2)
        self.conv = nn.Conv3d(width // 2, width // 2, (3, 1, 1), groups=width // 2, bias=False)
        self.bias = nn.Parameter(torch.zeros(width // 2))
        self.up = _zero(nn.Linear(width // 2, width))

    def forward(self, tokens: Tensor) -> Tensor:
        narrow = self.down(tokens)
        mixed = depthwise_conv3d(to_volume(narrow, self.grid), self.conv.weight, 1)
        return tokens + self.up(with_class_token(narrow, mixed) + self.bias.to(narrow.dtype))


def spatial_adapter(width: int) -> nn.Module:
    """S-Ada: a bottleneck at a quarter of the width, beside the feed-forward block."""
    return nn.Sequential(
        nn.Linear(width, width // 4), nn.GELU(), _zero(nn.Linear(width // 4, width))
    )
