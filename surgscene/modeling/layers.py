"""Small layers that both papers use."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


class Normalize(nn.Module):
    """RGB in 0..255, [..., 3, H, W], to zero mean and unit deviation."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(list(mean)).view(3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(list(std)).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images.float() - self.mean) / self.std


class MLP(nn.Module):
    """Linear layers through the given widths, with ReLU between them."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(a, b) for a, b in pairwise(widths))
        self.activation: nn.Module = nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        *hidden, last = self.layers
        for layer in hidden:
            x = self.activation(layer(x))
        return last(x)


def run(layer: Callable[[Tensor], Tensor], x: Tensor, recompute: bool) -> Tensor:
    """With `recompute`, the backward pass runs the layer again instead of storing its insides."""
    return checkpoint(layer, x, use_reentrant=False) if recompute and x.requires_grad else layer(x)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[B, N, heads * depth] to [B, heads, N, depth]."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def sine_code(fractions: Tensor, width: int) -> Tensor:
    """[..., K] coordinates in 0..1 to [..., K * width]: DETR's interleaved sines and cosines."""
    periods = 10000 ** (torch.arange(0, width, 2, device=fractions.device) / width)
    angles = 2 * math.pi * fractions.unsqueeze(-1) / periods
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-3)


def mean_over_processes(count: int | Tensor, device: torch.device) -> Tensor:
    """A loss's divisor, so that each labelled item weighs the same on every process."""
    total = torch.zeros((), device=device) + count
    if not torch.distributed.is_initialized():
        return total.clamp(min=1)
    torch.distributed.all_reduce(total)
    return total.clamp(min=1) / torch.distributed.get_world_size()
