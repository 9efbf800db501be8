"""MViTv2's pooling attention (Li et al., 2022). Names are torchvision's, as are the weights."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.attention import attention
from ...ops.depthwise import depthwise_conv3d
from ..layers import merge_heads

Grid = tuple[int, int, int]  # Time, height, width. A token sequence is the class token, then these.
NORM_EPS = 1e-6


def to_volume(tokens: Tensor, grid: Grid) -> Tensor:
    """[B, 1 + T*H*W, C] to a channels-last [B, C, T, H, W], without the class token."""
    return tokens[:, 1:].unflatten(1, grid).permute(0, 4, 1, 2, 3)


def with_class_token(tokens: Tensor, volume: Tensor) -> Tensor:
    """The class token of `tokens`, then the cells of `volume`."""
    return torch.cat(
        [tokens[:, :1], volume.permute(0, 2, 3, 4, 1).flatten(1, 3).to(tokens.dtype)], 1
    )


def strided(grid: Grid, stride: int) -> Grid:
    return grid[0], -(-grid[1] // stride), -(-grid[2] // stride)


class Pool(nn.Module):
    """A depthwise 3x3x3 convolution that all heads share, then a norm within each head."""

    def __init__(self, depth: int, heads: int, grid: Grid, stride: int) -> None:
        super().__init__()
        self.heads, self.grid, self.stride = heads, grid, stride
        self.pool = nn.Conv3d(depth, depth, 3, (1, stride, stride), 1, groups=depth, bias=False)
        self.norm_act = nn.Sequential(nn.LayerNorm(depth, NORM_EPS))

    def forward(self, tokens: Tensor) -> Tensor:
        """[B, N, heads * depth] to [B, heads, pooled N, depth]."""
        kernel = self.pool.weight.repeat(self.heads, 1, 1, 1, 1)
        pooled = depthwise_conv3d(to_volume(tokens, self.grid), kernel, self.stride)
        return self.norm_act(
            with_class_token(tokens, pooled).unflatten(2, (self.heads, -1))
        ).transpose(1, 2)


class PoolingAttention(nn.Module):
    key_code: Tensor

    def __init__(
        self,
        before: int,
        width: int,
        heads: int,
        grid: Grid,
        query_stride: int = 1,
        key_stride: int = 1,
    ) -> None:
        super().__init__()
        depth = width // heads
        self.query_grid, self.key_grid = strided(grid, query_stride), strided(grid, key_stride)
        self.qkv = nn.Linear(before, 3 * width)
        self.project = nn.Sequential(nn.Linear(width, width))
        self.pool_q = Pool(depth, heads, grid, query_stride)
        self.pool_k = Pool(depth, heads, grid, key_stride)
        self.pool_v = Pool(depth, heads, grid, key_stride)
        self.rel_pos_t, self.rel_pos_h, self.rel_pos_w = (
            nn.Parameter(0.02 * torch.randn(2 * max(sizes) - 1, depth))
            for sizes in zip(self.query_grid, self.key_grid, strict=True)
        )
        cells = torch.cartesian_prod(*map(torch.arange, self.key_grid))
        code = torch.cat([F.one_hot(cells[:, axis], n) for axis, n in enumerate(self.key_grid)], 1)
        # Fused GPU kernels want a depth that is a multiple of 8.
        self.register_buffer("key_code", F.pad(code.float(), (0, -code.shape[1] % 8, 1, 0)), False)

    def position_terms(self, q: Tensor) -> Tensor:
        """Each query's bias for every key time, row and column: [B, heads, N, key_code's width]."""
        cells = q[:, :, 1:].unflatten(2, self.query_grid)
        tables = (self.rel_pos_t, self.rel_pos_h, self.rel_pos_w)
        terms = torch.cat(
            [
                torch.einsum(
                    f"bnthwd,{axis}kd->bnthwk", cells, table[_distances(queries, keys, q.device)]
                )
                for axis, table, queries, keys in zip(
                    "thw", tables, self.query_grid, self.key_grid, strict=True
                )
            ],
            -1,
        ).flatten(2, 4)
        return F.pad(terms, (0, self.key_code.shape[1] - terms.shape[-1], 1, 0))

    def forward(self, x: Tensor) -> Tensor:
        weights, biases = self.qkv.weight.chunk(3), self.qkv.bias.chunk(3)
        pools = (self.pool_q, self.pool_k, self.pool_v)
        q, k, v = (
            pool(F.linear(x, w, b)) for pool, w, b in zip(pools, weights, biases, strict=True)
        )
        # The relative positions are separable, so they can ride along as extra columns of the
        # queries and keys, and the attention matrix needs no bias of its own size.
        queries = torch.cat([q, self.position_terms(q).to(q.dtype)], -1)
        code = self.key_code.to(k.dtype).expand(*k.shape[:2], -1, -1)
        keys = torch.cat([k * k.shape[-1] ** -0.5, code], -1)
        attended = attention(queries, keys, v, scale=1.0)
        merged = merge_heads(q + attended)
        merged[:, 0] = attended[:, :, 0].flatten(1)  # The class token has no pooled shortcut.
        return self.project(merged)


def _distances(queries: int, keys: int, device: torch.device) -> Tensor:
    """[queries, keys] rows of a relative-position table, along one axis."""
    query_step, key_step = max(keys / queries, 1.0), max(queries / keys, 1.0)
    query_at = torch.arange(queries, device=device)[:, None] * query_step
    return (query_at - (torch.arange(keys, device=device) + 1.0 - keys) * key_step).long()


def feed_forward(width: int) -> nn.Sequential:
    # The identity stands where torchvision has a dropout, so that the layers' indices agree.
    return nn.Sequential(
        nn.Linear(width, 4 * width), nn.GELU(), nn.Identity(), nn.Linear(4 * width, width)
    )
