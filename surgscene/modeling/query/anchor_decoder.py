"""DINO's and MaskDINO's decoder: queries are picked among the tokens and refine a box."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torchvision.ops import box_convert

from ...ops.constants import constant
from ...ops.masks import mask_boxes
from ..layers import MLP, sine_code
from .attention import Attention, DeformableAttention, FeedForward
from .denoising import Denoising
from .structures import Levels, QueryOutputs, Target, paint

FINEST_ANCHOR = 0.05  # Of the image; doubles with each coarser level (Deformable DETR).
CLASS_PRIOR = 0.01  # The focal loss's starting probability (RetinaNet).


def inverse_sigmoid(x: Tensor) -> Tensor:
    return (x.clamp(1e-5, 1.0) / (1 - x).clamp(1e-5, 1.0)).log()


class AnchorLayer(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, levels: int, points: int) -> None:
        super().__init__()
        self.points = points
        self.self_attention = Attention(width, heads)
        self.cross_attention = DeformableAttention(width, heads, levels, points)
        self.feed_forward = FeedForward(width, hidden)

    def forward(
        self, x: Tensor, position: Tensor, boxes: Tensor, levels: Levels, allowed: Tensor | None
    ) -> Tensor:
        x = self.self_attention(x, position, x + position, x, allowed)
        unit = boxes[..., 2:, None] / (2 * self.points)
        return self.feed_forward(self.cross_attention(x, position, boxes[..., :2], unit, levels))


class AnchorDecoder(nn.Module):
    """The detector. Its stages are the selected tokens' proposals, then each layer."""

    def __init__(
        self,
        classes: Sequence[str],
        denoising: Denoising | None = None,
        width: int = 256,
        hidden: int = 2048,
        layers: int = 6,
        queries: int = 300,
        levels: int = 3,
        heads: int = 8,
        points: int = 4,
    ) -> None:
        super().__init__()
        self.queries = queries
        self.denoising = denoising
        self.token_head = nn.Sequential(nn.Linear(width, width), nn.LayerNorm(width))
        self.position_head = MLP(2 * width, width, width)
        self.layers = nn.ModuleList(
            AnchorLayer(width, hidden, heads, levels, points) for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)
        self.class_head = nn.Linear(width, len(classes))
        self.box_head = MLP(width, width, width, 4)
        nn.init.constant_(self.class_head.bias, math.log(CLASS_PRIOR / (1 - CLASS_PRIOR)))
        for parameter in self.box_head.layers[-1].parameters():
            nn.init.zeros_(parameter)

    @staticmethod
    def probabilities(logits: Tensor) -> Tensor:
        return logits.float().sigmoid()

    def refine(self, boxes: Tensor, x: Tensor) -> Tensor:
        return (inverse_sigmoid(boxes) + self.box_head(x).float()).sigmoid()

    def select(self, levels: Levels) -> tuple[Tensor, Tensor]:
        """The most object-like tokens [B, Q, C] and the boxes that they propose [B, Q, 4]."""
        anchors = torch.cat(
            [
                torch.cat([centres, torch.full_like(centres, FINEST_ANCHOR * 2**level)], 1)
                for level, centres in enumerate(levels.centres())
            ]
        )
        usable = ((anchors > 0.01) & (anchors < 0.99)).all(1, keepdim=True)
        tokens = self.token_head(levels.tokens * usable)
        objectness = self.class_head(tokens).amax(-1)
        best = objectness.topk(min(self.queries, len(anchors))).indices
        selected = tokens.gather(1, best.unsqueeze(-1).expand(-1, -1, tokens.shape[-1]))
        return selected, self.refine(anchors[best], selected).masked_fill(~usable[best], 1)

    def first_boxes(self, x: Tensor, proposals: Tensor, mask_features: Tensor | None) -> Tensor:
        return proposals

    def read_out(self, stages: Tensor, boxes: Tensor, mask_features: Tensor | None) -> QueryOutputs:
        return QueryOutputs(self.class_head(self.norm(stages)), stages[-1], boxes)

    def forward(
        self, levels: Levels, mask_features: Tensor | None, targets: list[Target] | None = None
    ) -> QueryOutputs:
        levels = Levels(torch.cat(levels.split()[::-1], 1), levels.shapes[::-1])  # Fine first.
        selected, proposals = self.select(levels)
        with torch.no_grad():
            x = selected.detach()
            box = self.first_boxes(selected, proposals, mask_features).detach()
        noisy = self.denoising(targets) if self.denoising and targets is not None else None
        allowed, first = None, 0
        if noisy:
            allowed, first = noisy.allowed(x.shape[1]), noisy.content.shape[1]
            x, box = torch.cat([noisy.content, x], 1), torch.cat([noisy.boxes, box], 1)

        box = inverse_sigmoid(box).sigmoid()
        outputs, refined = [], []
        for layer in self.layers:
            code = sine_code(
                torch.cat([box[..., :2].flip(-1), box[..., 2:]], -1).detach(), x.shape[-1] // 2
            )
            x = layer(x, self.position_head(code), box.detach(), levels, allowed)
            outputs.append(self.norm(x))
            # DINO's "look forward twice": a layer's box also trains the step before it.
            refined.append(self.refine(box, outputs[-1]))
            box = self.refine(box.detach(), x)

        stages, boxes = torch.stack(outputs), torch.stack(refined)
        predictions = self.read_out(
            torch.cat([selected[None], stages[:, :, first:]]),
            torch.cat([proposals[None], boxes[:, :, first:]]),
            mask_features,
        )
        if not noisy:
            return predictions
        by_group = (
            part[:, :, :first].unflatten(2, (noisy.groups, -1)).transpose(1, 2).flatten(0, 1)
            for part in (stages, boxes)
        )
        restored = self.read_out(next(by_group), next(by_group), mask_features)
        return replace(predictions, denoising=restored)


class AnchorMaskDecoder(AnchorDecoder):
    """MaskDINO: the detector with a mask per query, whose bounds are the query's first box."""

    def __init__(
        self, classes: Sequence[str], denoising: Denoising | None = None, **decoder: int
    ) -> None:
        super().__init__(classes, denoising, **decoder)
        self.mask_head = MLP(*[self.class_head.in_features] * 4)

    def first_boxes(self, x: Tensor, proposals: Tensor, mask_features: Tensor | None) -> Tensor:
        assert mask_features is not None, "masks need the network's mask_stride"
        corners = mask_boxes(paint(self.mask_head(self.norm(x)), mask_features) > 0)
        height, width = mask_features.shape[-2:]
        return box_convert(corners, "xyxy", "cxcywh") / constant(
            (width, height) * 2, corners.device
        )

    def read_out(self, stages: Tensor, boxes: Tensor, mask_features: Tensor | None) -> QueryOutputs:
        detections = super().read_out(stages, boxes, mask_features)
        kernels = self.mask_head(self.norm(stages))
        return replace(detections, kernels=kernels, mask_features=mask_features)
