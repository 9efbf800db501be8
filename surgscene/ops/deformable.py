"""Multi-scale deformable attention (Zhu et al., 2021), and the choice among its forms."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..hardware import full_precision
from .deformable_lookup import lookup_attention

Shapes = Sequence[tuple[int, int]]


def deformable_attention(
    value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor
) -> Tensor:
    """Sums bilinear samples of `value`, which is zero outside each level.

    Args:
        value: [batch, tokens, heads, depth], the levels' maps flattened and joined.
        shapes: (height, width) of each level.
        locations: [batch, queries, 2, heads, levels, points], x then y, as fractions of the map.
        weights: [batch, queries, heads, levels, points].

    Returns:
        [batch, queries, heads * depth], in the type of `value`.
    """
    with full_precision(value):
        if value.device.type == "cpu" and not torch.compiler.is_compiling():
            return lookup_attention(value, shapes, locations, weights)
        return sampled_attention(value, shapes, locations, weights)


def sampled_attention(value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    """The portable form: standard operators on any device."""
    batch, _, heads, depth = value.shape
    # grid_sample wants one type, and the coordinates need theirs.
    maps = value.to(locations.dtype).permute(0, 2, 3, 1).flatten(0, 1)
    grids = (2 * locations - 1).permute(4, 0, 3, 1, 5, 2).flatten(1, 2)  # [level, B*H, Q, P, 2]
    shares = weights.permute(3, 0, 2, 1, 4).flatten(1, 2).unsqueeze(2)  # [level, B*H, 1, Q, P]
    sums = [
        (F.grid_sample(level.unflatten(2, shape), grid, align_corners=False) * share).sum(-1)
        for level, shape, grid, share in zip(
            maps.split([h * w for h, w in shapes], 2), shapes, grids, shares, strict=True
        )
    ]
    return sum(sums[1:], sums[0]).reshape(batch, heads * depth, -1).transpose(1, 2).to(value.dtype)
