"""The query model, as in figure 2 of the TAFE paper."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..backbones.detail import WithDetail
from ..layers import IMAGENET_MEAN, IMAGENET_STD, Normalize
from .anchor_decoder import AnchorDecoder
from .masked_decoder import MaskedDecoder
from .pyramid import MaskFeatures, Projection
from .structures import Answers, Levels, QueryOutputs, Target


class Encoded(NamedTuple):
    """A batch of frames as the backbone sees it. Any number of heads can read it."""

    maps: dict[str, Tensor]
    size: Sequence[int]  # Of the network's input.


class QueryNetwork(nn.Module):
    """Backbone, encoder and decoder. Which ones decides whether it is TAFE or a relative.

    Args:
        backbone: a `TimmBackbone` or any Detectron2 backbone.
        strides: of the encoder's levels.
        mask_stride: of the mask features; None for a detector.
        detail: the settings of `WithDetail`, to add its fine branch to any backbone.
    """

    def __init__(
        self,
        backbone: nn.Module,
        encoder: nn.Module,
        decoder: MaskedDecoder | AnchorDecoder,
        width: int = 256,
        strides: Sequence[int] = (8, 16, 32),
        mask_stride: int | None = 4,
        detail: Mapping[str, Any] | None = None,
        pixel_mean: Sequence[float] = IMAGENET_MEAN,
        pixel_std: Sequence[float] = IMAGENET_STD,
    ) -> None:
        super().__init__()
        self.normalize = Normalize(pixel_mean, pixel_std)
        self.backbone = backbone = WithDetail(backbone, **detail) if detail else backbone
        self.size_divisibility: int = getattr(backbone, "size_divisibility", 0) or 32
        self.projections = nn.ModuleDict(
            {f"stride{s}": Projection(backbone, s, width) for s in sorted(strides, reverse=True)}
        )
        self.encoder = encoder
        self.mask_features = MaskFeatures(backbone, mask_stride, width) if mask_stride else None
        self.decoder = decoder

    def forward(self, images: Tensor, targets: list[Target] | None = None) -> QueryOutputs:
        """`images` is RGB in 0..255, [B, 3, H, W]. Only denoising reads `targets`."""
        return self.heads(self.encode(images), targets)

    def encode(self, images: Tensor) -> Encoded:
        normalized = self.normalize(images).contiguous(memory_format=torch.channels_last)
        return Encoded(self.backbone(normalized), images.shape[-2:])

    def heads(self, encoded: Encoded, targets: list[Target] | None = None) -> QueryOutputs:
        maps, size = encoded
        pyramid = [project(maps, size) for project in self.projections.values()]
        levels = self.encoder(Levels.from_maps(pyramid))
        mask_features = self.mask_features(maps, levels, size) if self.mask_features else None
        return self.decoder(levels, mask_features, targets)

    def answers(self, outputs: QueryOutputs) -> Answers:
        """Those of the last stage."""
        boxes, kernels = (x if x is None else x[-1] for x in (outputs.boxes, outputs.kernels))
        scores = self.decoder.probabilities(outputs.logits[-1])
        return Answers(scores, outputs.embeddings, boxes, outputs.mask_features, kernels)
