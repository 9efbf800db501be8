"""Deformable attention on the CPU, as weighted sums of table rows.

The levels are stacked into one table with a border of zeros and a common row pitch. No tap then
needs a bounds check, and the four bilinear taps share one index array: each reads the table at
its own fixed shift.
"""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from scipy.sparse import csc_array
from torch import Tensor

_BLOCK = 2**16  # Samples per thread and block of queries, whose temporaries then stay in cache.


class Atlas:
    """Where each level lies in the table, whose rows are ordered [batch, y, x, head]."""

    def __init__(self, shapes: tuple[tuple[int, int], ...], heads: int, points: int) -> None:
        self.shapes = shapes
        self.heads = heads
        self.pitch = max(w for _, w in shapes) + 1  # A line's left border ends the line above.
        *self.tops, bottom = accumulate((h + 1 for h, _ in shapes), initial=0)
        self.lines = bottom + 3  # The border, and room for the weightless taps beyond it.
        self.shifts = [0, heads, self.pitch * heads, (self.pitch + 1) * heads]

        def per_sample(by_level: Sequence[int]) -> Tensor:  # [heads * levels * points]
            return torch.tensor(by_level).repeat_interleave(points).repeat(heads)

        heights, widths = zip(*shapes, strict=True)
        self.size = torch.stack([per_sample(widths), per_sample(heights)]).float()
        head = torch.arange(heads).repeat_interleave(len(shapes) * points)
        self.origin = (per_sample(self.tops) * self.pitch * heads + head).int()

    def _windows(self, table: Tensor) -> list[Tensor]:
        cells = table.view(-1, self.lines, self.pitch, self.heads, table.shape[-1])
        placed = zip(self.tops, self.shapes, strict=True)
        return [cells[:, top + 1 : top + 1 + h, 1 : 1 + w] for top, (h, w) in placed]

    def pack(self, value: Tensor) -> Tensor:
        batch, _, heads, depth = value.shape
        table = value.new_zeros(batch * self.lines * self.pitch * heads, depth)
        levels = value.split([h * w for h, w in self.shapes], 1)
        for window, level in zip(self._windows(table), levels, strict=True):
            window.copy_(level.reshape(window.shape))
        return table

    def unpack(self, table: Tensor) -> Tensor:
        return torch.cat([window.flatten(1, 2) for window in self._windows(table)], 1)

    def locate(self, locations: Tensor) -> tuple[Tensor, Tensor]:
        """The top-left taps' rows [B, Q, samples], and positions in cells [B, Q, 2, samples]."""
        half = locations.new_tensor(0.5)  # -0.5 to pixel centres, +1 for the border.
        position = torch.addcmul(half, locations.flatten(3), self.size).nan_to_num_(0)
        position = position.clamp_min_(0).clamp_max_(self.size + 1)
        column, line = position.int().unbind(2)
        image = torch.arange(len(locations), dtype=torch.int32).view(-1, 1, 1)
        rows = torch.add(
            self.origin + image * self.lines * self.shifts[2], column, alpha=self.heads
        )
        return rows.add_(line, alpha=self.shifts[2]), position


_atlas = lru_cache(maxsize=32)(Atlas)


def _tap_weights(weights: Tensor, x: Tensor, y: Tensor) -> list[Tensor]:
    """Splits each weight among the top-left, top-right, bottom-left and bottom-right taps."""
    bottom = weights * y
    top = weights - bottom
    top_right, bottom_right = top * x, bottom * x
    return [top.sub_(top_right), top_right, bottom.sub_(bottom_right), bottom_right]


def _read(table: Tensor, atlas: Atlas, locations: Tensor, weights: Tensor) -> Tensor:
    rows, position = atlas.locate(locations)
    x, y = position.frac_().to(table.dtype).unbind(2)
    rows = rows.view(-1, weights.shape[3] * weights.shape[4])  # One bag per query and head.
    taps = _tap_weights(weights.flatten(2).to(table.dtype), x, y)
    a, b, c, d = (
        F.embedding_bag(rows, table[shift:], mode="sum", per_sample_weights=tap.view_as(rows))
        for shift, tap in zip(atlas.shifts, taps, strict=True)
    )
    return a.add_(b).add_(c.add_(d)).view(*weights.shape[:2], -1)


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, value: Tensor, locations: Tensor, weights: Tensor, atlas: Atlas
    ) -> Tensor:
        ctx.save_for_backward(value, locations, weights)
        ctx.atlas = atlas
        table = atlas.pack(value)
        step = max(64, _BLOCK * torch.get_num_threads() // weights[:, 0].numel())
        blocks = zip(locations.split(step, 1), weights.split(step, 1), strict=True)
        return torch.cat([_read(table, atlas, *block) for block in blocks], 1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        # embedding_bag's own backward pass sorts the indices; sparse products need not.
        value, locations, weights = ctx.saved_tensors
        atlas: Atlas = ctx.atlas
        table = atlas.pack(value).to(locations.dtype)
        grad = grad.to(table.dtype).reshape(-1, table.shape[1]).contiguous()
        rows, position = atlas.locate(locations)
        inside = (position > 0) & (position < atlas.size + 1)
        x, y = position.frac_().unbind(2)
        shares = weights.flatten(2).to(table.dtype)
        starts = torch.arange(0, rows.numel() + 1, rows.numel() // len(grad), dtype=torch.int32)

        table_grad, dots = torch.zeros_like(table), []
        for shift, tap in zip(atlas.shifts, _tap_weights(shares, x, y), strict=True):
            sparse = (tap.reshape(-1).numpy(), rows.view(-1).numpy(), starts.numpy())
            spread = csc_array(sparse, shape=(len(table) - shift, len(grad)))
            table_grad[shift:] += torch.from_numpy(spread @ grad.numpy())
            dots.append(_row_dots(grad, table[shift:], starts, rows.view(-1)).view_as(rows))

        top_left, top_right, bottom_left, bottom_right = dots
        top, bottom = top_left.lerp(top_right, x), bottom_left.lerp(bottom_right, x)
        along_x = (top_right - top_left).lerp_(bottom_right - bottom_left, y)
        slope = torch.stack([along_x, bottom - top], 2).mul_(shares.unsqueeze(2))
        return (
            atlas.unpack(table_grad).to(value.dtype),
            slope.mul_(atlas.size).mul_(inside).view(locations.shape),
            top.lerp_(bottom, y).view(weights.shape).to(weights.dtype),
            None,
        )


def _row_dots(grad: Tensor, table: Tensor, starts: Tensor, rows: Tensor) -> Tensor:
    """For each sample, its bag's gradient dotted with the table row that it read."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        pattern = torch.sparse_csr_tensor(
            starts, rows, grad.new_zeros(len(rows)), (len(grad), len(table)), check_invariants=False
        )
    return torch.sparse.sampled_addmm(pattern, grad, table.T, beta=0).values()


def lookup_attention(
    value: Tensor, shapes: Sequence[tuple[int, int]], locations: Tensor, weights: Tensor
) -> Tensor:
    """Takes and returns what `deformable_attention` does."""
    atlas = _atlas(tuple(shapes), value.shape[2], weights.shape[-1])
    return _Lookup.apply(value, locations, weights, atlas)
