"""What passes between the parts of the query model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ..layers import sine_code


@dataclass
class Levels:
    """A feature pyramid as one token sequence, coarse to fine, each level row by row."""

    tokens: Tensor  # [B, S, C]
    shapes: list[tuple[int, int]]  # (height, width)

    @classmethod
    def from_maps(cls, maps: Sequence[Tensor]) -> Self:
        tokens = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1)
        return cls(tokens, [(level.shape[2], level.shape[3]) for level in maps])

    def split(self) -> tuple[Tensor, ...]:
        return self.tokens.split([h * w for h, w in self.shapes], 1)

    def maps(self) -> list[Tensor]:
        """Equation 1, for maps of any shape: channels-last [B, C, H, W] views of the tokens."""
        levels = zip(self.split(), self.shapes, strict=True)
        return [level.unflatten(1, shape).permute(0, 3, 1, 2) for level, shape in levels]

    def map(self, operation: Callable[[Tensor], Tensor]) -> Tensor:
        """Tokens [B, S, C] of `operation` applied to each level's map."""
        return self.from_maps([operation(level) for level in self.maps()]).tokens

    def with_tokens(self, tokens: Tensor) -> Self:
        return replace(self, tokens=tokens)

    def centres(self) -> list[Tensor]:
        """Per level, each token's x and y as fractions of the image: [h * w, 2]."""
        device = self.tokens.device
        return [
            torch.cartesian_prod(
                (torch.arange(h, device=device) + 0.5) / h,
                (torch.arange(w, device=device) + 0.5) / w,
            ).flip(1)
            for h, w in self.shapes
        ]

    def positions(self) -> list[Tensor]:
        """Per level, the sine code of each token, y before x: [h * w, C]."""

        def axis(length: int) -> Tensor:
            steps = torch.arange(1, length + 1, device=self.tokens.device) / (length + 1e-6)
            return sine_code(steps[:, None], self.tokens.shape[-1] // 2).to(self.tokens.dtype)

        return [
            torch.cat([axis(h).repeat(1, w).view(h * w, -1), axis(w).repeat(h, 1)], 1)
            for h, w in self.shapes
        ]


@dataclass
class Target:
    """One image's objects, in the frame of the padded network input."""

    classes: Tensor  # [N]
    boxes: Tensor  # [N, 4] centre x, y, width, height, as fractions
    masks: Tensor | None = None  # [N, H, W] bool
    ignore: Tensor | None = None  # [H, W] bool: pixels that no mask loss looks at


@dataclass
class QueryOutputs:
    """Each query's guess at each supervised stage; the last stage is the answer.

    Masks stay factored, as `kernels` times `mask_features`, so that only the few that are
    matched or kept are ever computed at full size.
    """

    logits: Tensor  # [stages, B, Q, classes], and one more for "no object" under a softmax
    embeddings: Tensor  # [B, Q, C] of the last stage
    boxes: Tensor | None = None  # [stages, B, Q, 4], as Target.boxes
    kernels: Tensor | None = None  # [stages, B, Q, C]
    mask_features: Tensor | None = None  # [B, C, h, w]
    # Denoising groups, folded into the stages: query n there stands for the image's object n.
    denoising: "QueryOutputs | None" = None


@dataclass
class Answers:
    """What post-processing reads of the queries, whichever runtime computed it."""

    scores: Tensor  # [..., Q, classes] probabilities
    embeddings: Tensor  # [..., Q, C]
    boxes: Tensor | None = None  # [..., Q, 4], as Target.boxes
    masks: Tensor | None = None  # [..., Q, h, w] logits; with `kernels`, the features to paint on
    kernels: Tensor | None = None  # [..., Q, C]

    def of_image(self, index: int) -> "Answers":
        return Answers(**{name: x[index] for name, x in vars(self).items() if x is not None})

    def mask_logits(self, queries: Tensor | slice = slice(None)) -> Tensor:
        assert self.masks is not None
        if self.kernels is None:
            return self.masks[..., queries, :, :]
        return paint(self.kernels[..., queries, :], self.masks)


def paint(kernels: Tensor, features: Tensor) -> Tensor:
    """Mask logits [..., N, h, w] from kernels [..., N, C] and features [..., C, h, w]."""
    return (kernels @ features.flatten(-2)).unflatten(-1, features.shape[-2:])
