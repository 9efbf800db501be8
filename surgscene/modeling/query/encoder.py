"""The deformable encoder, and the two ways in which TAFE interleaves it with AFE."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...ops.constants import constant
from ..layers import run
from .attention import DeformableAttention, FeedForward
from .structures import Levels

Encode = Callable[[Levels], Tensor]


class EncoderLayer(nn.Module):
    def __init__(
        self, width: int, hidden: int, heads: int, levels: int, points: int, recompute: bool
    ) -> None:
        super().__init__()
        self.attention = DeformableAttention(width, heads, levels, points)
        self.feed_forward = FeedForward(width, hidden, recompute)

    def forward(self, y: Levels, position: Tensor, centres: Tensor, cell: Tensor) -> Tensor:
        return self.feed_forward(self.attention(y.tokens, position, centres, cell, y))


class DeformableEncoder(nn.Module):
    """Mask2Former's and DINO's encoder.

    With `recompute`, the backward pass runs the feed-forward blocks and MIA's AFE again instead of
    storing their insides, which are large and cheap.
    """

    def __init__(
        self,
        width: int = 256,
        hidden: int = 1024,
        layers: int = 6,
        levels: int = 3,
        heads: int = 8,
        points: int = 4,
        recompute: bool = False,
    ) -> None:
        super().__init__()
        self.heads, self.points, self.recompute = heads, points, recompute
        self.level_embedding = nn.Parameter(torch.randn(levels, width))
        self.layers = nn.ModuleList(
            EncoderLayer(width, hidden, heads, levels, points, recompute) for _ in range(layers)
        )

    def stage(self, index: int, encode: Encode, y: Levels) -> Tensor:
        return encode(y)

    def forward(self, y: Levels) -> Levels:
        codes = zip(y.positions(), self.level_embedding.to(y.tokens.dtype), strict=True)
        position = torch.cat([code + embedding for code, embedding in codes])
        centres = torch.cat(y.centres())
        # Offsets count in cells of the level that they point into.
        cell = 1 / constant(tuple(y.shapes), centres.device).flip(1).T
        cell = cell.repeat_interleave(self.points, 1).repeat(1, self.heads)
        for index, layer in enumerate(self.layers):
            encode = partial(layer, position=position, centres=centres, cell=cell)
            y = y.with_tokens(self.stage(index, encode, y))
        return y


class InteractionEncoder(DeformableEncoder):
    """MIA (sections 2.1 and 2.2): the encoder layer and AFE run side by side.

    Each branch adds the other's result, after which both hold the same values, one as tokens and
    one as maps. Every stage trains its own copy of `afe`.
    """

    def __init__(self, afe: nn.Module, **encoder: Any) -> None:
        super().__init__(**encoder)
        self.afe = nn.ModuleList(deepcopy(afe) for _ in self.layers)

    def stage(self, index: int, encode: Encode, y: Levels) -> Tensor:
        return encode(y) + y.map(partial(run, self.afe[index], recompute=self.recompute))


class SerialEncoder(DeformableEncoder):
    """MIA as the authors' code has it: one shared AFE, in series with each encoder layer."""

    def __init__(self, afe: nn.Module, **encoder: Any) -> None:
        super().__init__(**encoder)
        self.afe = afe

    def stage(self, index: int, encode: Encode, y: Levels) -> Tensor:
        # From the second stage on, the two branches each bring their copy of y.
        branches = 2 if index else 1
        return encode(y.with_tokens(branches * y.tokens + y.map(self.afe)))
