"""The hierarchical relation aggregation module (section III-B), as projects/HCT reads it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...ops.attention import attention
from ...structures.tasks import INSTRUMENT
from ..layers import merge_heads, split_heads
from .pooling_attention import Grid, Pool, PoolingAttention


class CorrelationAttention(nn.Module):
    """MLP_j(C_j→i): what a secondary task's features hold for the primary task's queries.

    Instrument features are boxes, with no `grid` to pool over.
    """

    def __init__(self, width: int, share: int, heads: int, grid: Grid | None) -> None:
        super().__init__()
        self.heads = heads
        self.key, self.value = nn.Linear(width, width), nn.Linear(width, width)
        self.pools = nn.ModuleList(Pool(width // heads, heads, grid, 1) for _ in "kv" if grid)
        self.output = nn.Linear(width, share)

    def forward(self, queries: Tensor, features: Tensor, allowed: Tensor | None) -> Tensor:
        k, v = self.key(features), self.value(features)
        if self.pools:
            k, v = self.pools[0](k), self.pools[1](v)
        else:
            k, v = split_heads(k, self.heads), split_heads(v, self.heads)
        return self.output(merge_heads(attention(queries, k, v, allowed)))


class TaskStream(nn.Module):
    """F_all→i for one primary task: its own self-attention, and a piece from each other task."""

    def __init__(self, others: Sequence[str], width: int, heads: int, grid: Grid) -> None:
        super().__init__()
        self.attn = PoolingAttention(width, width, heads, grid)
        self.query = nn.Linear(width, width)
        self.pool_query = Pool(width // heads, heads, grid, 1)
        shares = [len(part) for part in torch.arange(width).tensor_split(len(others))]
        self.correlations = nn.ModuleDict(
            {
                task: CorrelationAttention(
                    width, share, heads, None if task == INSTRUMENT.name else grid
                )
                for task, share in zip(others, shares, strict=True)
            }
        )
        self.fuse = nn.Linear(width, width)
        nn.init.eye_(self.fuse.weight)  # Pretrained self-attention then passes through unchanged.

    def forward(self, tokens: Tensor, instruments: Tensor, present: Tensor) -> Tensor:
        """`instruments` is [B, N, C], of which `present` [B, N] are real."""
        queries = self.pool_query(self.query(tokens))
        pieces = [
            correlate(queries, instruments, present[:, None, None])
            if task == INSTRUMENT.name
            else correlate(queries, tokens, None)
            for task, correlate in self.correlations.items()
        ]
        return self.fuse(torch.cat(pieces, -1) + self.attn(tokens)) + merge_heads(queries)
