"""The sublayers of the encoder and both decoders. Each is residual and post-norm."""

import math

import torch
from torch import Tensor, nn

from ...ops import deformable_attention
from ...ops.attention import attention
from ..layers import MLP, merge_heads, run, split_heads
from .structures import Levels

_CPU_HIDDEN_VALUES = 2**21  # Held at once, so that they stay in cache.


def xavier(*modules: nn.Module) -> None:
    for module in modules:
        for name, parameter in module.named_parameters():
            if parameter.dim() > 1:
                nn.init.xavier_uniform_(parameter)
            elif name.endswith("bias"):
                nn.init.zeros_(parameter)


class FeedForward(nn.Module):
    def __init__(self, width: int, hidden: int, recompute: bool = False) -> None:
        super().__init__()
        self.recompute, self.block = recompute, _CPU_HIDDEN_VALUES // hidden
        self.mlp = MLP(width, hidden, width)
        self.norm = nn.LayerNorm(width)
        xavier(self)

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu or torch.compiler.is_exporting() or x[..., 0].numel() <= self.block:
            return self._add(x)
        blocks = x.flatten(0, -2).split(self.block)
        return torch.cat([self._add(tokens) for tokens in blocks]).view(x.shape)

    def _add(self, x: Tensor) -> Tensor:
        return self.norm(x + run(self.mlp, x, self.recompute))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.norm = nn.LayerNorm(width)
        xavier(self)

    def forward(
        self, x: Tensor, position: Tensor, keys: Tensor, values: Tensor, allowed: Tensor | None
    ) -> Tensor:
        """`allowed` is boolean and broadcasts to [B, heads, queries, keys]."""
        projected = self.query(x + position), self.key(keys), self.value(values)
        q, k, v = (split_heads(part, self.heads) for part in projected)
        attended = attention(q, k, v, allowed)
        return self.norm(x + self.output(merge_heads(attended)))


class DeformableAttention(nn.Module):
    """Each query reads a few learned points around its reference, in every level."""

    def __init__(self, width: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.layout = (heads, levels, points)
        self.offsets = nn.Linear(width, 2 * heads * levels * points)
        self.weights = nn.Linear(width, heads * levels * points)
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        xavier(self)
        nn.init.zeros_(self.offsets.weight)
        nn.init.zeros_(self.weights.weight)
        # As Deformable DETR starts: each head looks in its own direction, point n at distance n.
        angles = torch.arange(heads) * (2 * math.pi / heads)
        directions = torch.stack([angles.cos(), angles.sin()])
        directions /= directions.abs().amax(0)
        start = directions[:, :, None, None] * torch.arange(1, points + 1).expand(levels, -1)
        self.offsets.bias.data.copy_(start.flatten())

    def forward(
        self, x: Tensor, position: Tensor, reference: Tensor, unit: Tensor, levels: Levels
    ) -> Tensor:
        """`reference` [..., Q, 2] is x, y as fractions of the image, in float32.

        `unit` is the length of an offset of one, in the same frame; it broadcasts to
        [B, Q, 2, heads * levels * points].
        """
        query = x + position
        offsets = self.offsets(query).unflatten(-1, (2, -1)).float()
        locations = (offsets * unit).add_(reference.unsqueeze(-1)).unflatten(-1, self.layout)
        weights = _short_softmax(self.weights(query).unflatten(-1, (self.layout[0], -1)))
        value = self.value(levels.tokens).unflatten(-1, (self.layout[0], -1))
        attended = deformable_attention(
            value, levels.shapes, locations, weights.unflatten(-1, self.layout[1:])
        )
        return self.norm(x + self.output(attended))


def _short_softmax(logits: Tensor) -> Tensor:
    """Over the last axis, which at a dozen values is too short for the CPU to vectorise."""
    if logits.device.type != "cpu":
        return logits.softmax(-1)
    return logits.flatten(0, -2).T.contiguous().softmax(0).T.contiguous().view(logits.shape)
