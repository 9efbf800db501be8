"""The MViTv2 trunk: every block but the last, whose place HCT's own block takes."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import stochastic_depth

from ..layers import Normalize, run
from .adapters import TemporalAdapter
from .pooling_attention import (
    NORM_EPS,
    Grid,
    PoolingAttention,
    feed_forward,
    strided,
    to_volume,
    with_class_token,
)

KINETICS_MEAN, KINETICS_STD = [0.45 * 255] * 3, [0.225 * 255] * 3
_CPU_PIXELS = 16 * 224 * 224


class Block(nn.Module):
    def __init__(
        self,
        before: int,
        width: int,
        heads: int,
        grid: Grid,
        query_stride: int,
        key_stride: int,
        drop_path: float,
    ) -> None:
        super().__init__()
        self.grid, self.shrinks, self.drop_path = grid, query_stride > 1, drop_path
        self.norm1, self.norm2 = nn.LayerNorm(before, NORM_EPS), nn.LayerNorm(width, NORM_EPS)
        self.attn = PoolingAttention(before, width, heads, grid, query_stride, key_stride)
        self.mlp = feed_forward(width)
        self.project = nn.Linear(before, width) if before != width else None

    def forward(self, x: Tensor, recompute: bool) -> Tensor:
        normed = self.norm1(x)
        x = self.project(normed) if self.project else x
        if self.shrinks:
            frames = to_volume(x, self.grid).transpose(1, 2).flatten(0, 1)
            pooled = F.max_pool2d(frames, 3, 2, 1).unflatten(0, (len(x), -1)).transpose(1, 2)
            x = with_class_token(x, pooled)
        # Recomputing stops at the last tensor that is needed, so each last product runs once.
        x = x + self._drop(run(self.attn, normed, recompute))
        return x + self._drop(run(self.mlp, self.norm2(x), recompute))

    def _drop(self, branch: Tensor) -> Tensor:
        return stochastic_depth(branch, self.drop_path, "row", self.training)


class MViT(nn.Module):
    """The defaults are MViTv2-S. Each stage doubles the width and heads, and halves the map.

    Args:
        depths: blocks per stage, counting the one that HCT replaces.
        key_stride: of the first stage's keys and values; it halves with each stage.
        frozen: the stem and blocks do not train (HCT+).
        temporal_adapters: a T-Ada before each block, HCT's included.
        recompute: the backward pass runs each sublayer again instead of storing its insides.
    """

    def __init__(
        self,
        frames: int = 16,
        size: Sequence[int] = (224, 224),
        width: int = 96,
        depths: Sequence[int] = (1, 2, 11, 2),
        key_stride: int = 8,
        drop_path: float = 0.2,
        frozen: bool = False,
        temporal_adapters: bool = False,
        recompute: bool = True,
    ) -> None:
        super().__init__()
        self.recompute = recompute
        self.normalize = Normalize(KINETICS_MEAN, KINETICS_STD)
        self.conv_proj = nn.Conv3d(3, width, (3, 7, 7), (2, 4, 4), (1, 3, 3))
        self.class_token = nn.Parameter(0.02 * torch.randn(width))
        self.blocks = nn.ModuleList()
        self.frames, self.width = frames, width
        self.grid = strided((-(-frames // 2), size[0], size[1]), 4)
        inputs = [(self.width, self.grid)]
        stages = [stage for stage, depth in enumerate(depths) for _ in range(depth)]
        for index, (previous, stage) in enumerate(pairwise([0, *stages[:-1]])):
            self.heads, stride = 2**stage, 2 ** (stage - previous)
            drop = 0.0 if frozen else drop_path * index / (len(stages) - 1)
            keys = max(1, key_stride >> stage)
            self.blocks.append(
                Block(self.width, width << stage, self.heads, self.grid, stride, keys, drop)
            )
            self.width, self.grid = width << stage, strided(self.grid, stride)
            inputs.append((self.width, self.grid))
        self.requires_grad_(not frozen)
        self.adapters = nn.ModuleList(
            TemporalAdapter(*shape) if temporal_adapters else nn.Identity() for shape in inputs
        )

    def encode(self, frames: Tensor) -> Tensor:
        """What can be computed frame by frame. MViT mixes frames from its first layer on."""
        return frames

    def forward(self, clips: Tensor) -> Tensor:
        """RGB in 0..255, [B, T, 3, H, W], to tokens [B, 1 + cells of `grid`, `width`]."""
        if clips.is_cpu and len(clips) > 1:
            # A few at a time stay in cache, and the backward pass holds only their insides.
            step = max(1, _CPU_PIXELS // clips[0, :, 0].numel())
            return torch.cat([self._tokens(some) for some in clips.split(step)])
        return self._tokens(clips)

    def _tokens(self, clips: Tensor) -> Tensor:
        volume = self.normalize(clips).transpose(1, 2)
        volume = self.conv_proj(volume.contiguous(memory_format=torch.channels_last_3d))
        x = with_class_token(self.class_token.to(volume.dtype).expand(len(clips), 1, -1), volume)
        for adapter, block in zip(self.adapters, self.blocks, strict=False):
            x = block(adapter(x), self.recompute)
        return self.adapters[-1](x)
