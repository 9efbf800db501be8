"""Mask2Former's decoder: each query attends inside the mask that it last predicted."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...ops.masks import resize_maps
from ..layers import MLP
from .attention import Attention, FeedForward
from .structures import Levels, QueryOutputs, Target, paint


class MaskedLayer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int) -> None:
        super().__init__()
        self.cross_attention = Attention(width, heads)
        self.self_attention = Attention(width, heads)
        self.feed_forward = FeedForward(width, hidden)

    def forward(
        self, x: Tensor, position: Tensor, keys: Tensor, values: Tensor, allowed: Tensor
    ) -> Tensor:
        x = self.cross_attention(x, position, keys, values, allowed)
        return self.feed_forward(self.self_attention(x, position, x + position, x, None))


class MaskedDecoder(nn.Module):
    """Visits the `levels` coarsest levels in turn, one per layer."""

    def __init__(
        self,
        classes: Sequence[str],
        width: int = 256,
        hidden: int = 2048,
        layers: int = 9,
        queries: int = 100,
        levels: int = 3,
        heads: int = 8,
    ) -> None:
        super().__init__()
        self.query_content = nn.Parameter(torch.randn(queries, width))
        self.query_position = nn.Parameter(torch.randn(queries, width))
        self.level_embedding = nn.Parameter(torch.randn(levels, width))
        self.layers = nn.ModuleList(MaskedLayer(width, hidden, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.class_head = nn.Linear(width, len(classes) + 1)
        self.mask_head = MLP(width, width, width, width)

    @staticmethod
    def probabilities(logits: Tensor) -> Tensor:
        return logits.float().softmax(-1)[..., :-1]

    def forward(
        self, levels: Levels, mask_features: Tensor, targets: list[Target] | None = None
    ) -> QueryOutputs:
        embeddings = self.level_embedding.to(levels.tokens.dtype)
        values = [level + embedding for level, embedding in zip(levels.split(), embeddings)]  # noqa: B905
        keys = [value + code for value, code in zip(values, levels.positions())]  # noqa: B905
        # Resizing is linear, so masks painted on resized features are the resized masks.
        canvases = [resize_maps(mask_features.detach(), s) for s in levels.shapes[: len(values)]]

        x = self.query_content.expand(len(mask_features), -1, -1)
        stages = [self.norm(x)]
        kernels = [self.mask_head(stages[-1])]
        for index, layer in enumerate(self.layers):
            level = index % len(values)
            inside = paint(kernels[-1].detach(), canvases[level]).flatten(2).unsqueeze(1)
            # A query whose mask is empty looks everywhere.
            allowed = (inside >= 0) | (inside.amax(-1, keepdim=True) < 0)
            x = layer(x, self.query_position, keys[level], values[level], allowed)
            stages.append(self.norm(x))
            kernels.append(self.mask_head(stages[-1]))
        return QueryOutputs(
            logits=self.class_head(torch.stack(stages)),
            embeddings=stages[-1],
            kernels=torch.stack(kernels),
            mask_features=mask_features,
        )
