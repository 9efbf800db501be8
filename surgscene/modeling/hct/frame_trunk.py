"""`hct_rt`'s trunk: an image backbone, then a small causal stage over the frames' features."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.masks import pad_maps, padded_size
from ..layers import IMAGENET_MEAN, IMAGENET_STD, Normalize
from .adapters import TemporalAdapter
from .pooling_attention import NORM_EPS


class CausalBlock(nn.Module):
    """Each cell is joined with its change since the frame before."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, NORM_EPS)
        self.mix = nn.Sequential(
            nn.Linear(2 * width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        """[B, T, cells, C] to the same for every second frame, counted back from the last."""
        now = torch.arange((x.shape[1] - 1) % 2, x.shape[1], 2, device=x.device)
        normed = self.norm(x)
        change = normed[:, now] - normed[:, (now - 1).clamp(min=0)]
        return x[:, now] + self.mix(torch.cat([normed[:, now], change], -1))


class FrameTrunk(nn.Module):
    """Gives HCT's block what MViT does, but a stream encodes each frame only once.

    Args:
        cells: the (rows, columns) to which the backbone's last map is averaged.
        stages: causal blocks; each halves the number of frames.
        frozen: the backbone does not train, so that training too can cache its features.
    """

    def __init__(
        self,
        backbone: Any,
        frames: int = 16,
        cells: Sequence[int] = (4, 7),
        width: int = 192,
        heads: int = 2,
        stages: int = 2,
        frozen: bool = True,
        temporal_adapters: bool = True,
    ) -> None:
        super().__init__()
        self.normalize = Normalize(IMAGENET_MEAN, IMAGENET_STD)
        self.backbone = backbone.requires_grad_(False) if frozen else backbone
        self.frames, self.width, self.heads, self.frozen = frames, width, heads, frozen
        self.grid = (-(-frames // 2**stages), cells[0], cells[1])
        *_, (self.source, shape) = backbone.output_shape().items()
        self.project = nn.Sequential(nn.LayerNorm(shape.channels), nn.Linear(shape.channels, width))
        self.temporal = nn.Sequential(*(CausalBlock(width) for _ in range(stages)))
        self.class_token = nn.Parameter(torch.zeros(width))
        self.adapter = TemporalAdapter(width, self.grid) if temporal_adapters else nn.Identity()

    def encode(self, frames: Tensor) -> Tensor:
        """RGB in 0..255, [N, 3, H, W], to features [N, cells, channels]."""
        size = padded_size(frames.shape[-2:], getattr(self.backbone, "size_divisibility", 0) or 1)
        images = pad_maps(self.normalize(frames), size).contiguous(
            memory_format=torch.channels_last
        )
        return (
            F.adaptive_avg_pool2d(self.backbone(images)[self.source], self.grid[1:]).flatten(2).mT
        )

    def forward(self, clips: Tensor) -> Tensor:
        """Encoded frames [B, T, cells, channels] to tokens [B, 1 + cells of `grid`, `width`]."""
        x = self.temporal(self.project(clips))
        summary = self.class_token.to(x.dtype) + x[:, -1].mean(1, keepdim=True)
        return self.adapter(torch.cat([summary, x.flatten(1, 2)], 1))
