"""Denoising queries (DN-DETR, DINO): noisy copies of the true objects, to be restored."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_convert

from .structures import Target


@dataclass
class NoisyQueries:
    """Equal groups; slot n of each is object n. Later slots are padding or negatives."""

    content: Tensor  # [B, groups * slots, C]
    boxes: Tensor  # [B, groups * slots, 4], as Target.boxes
    groups: int

    def allowed(self, ordinary: int) -> Tensor:
        """Who may attend to whom when these come first: no query sees another group's answer."""
        noisy = self.content.shape[1]
        group = torch.arange(noisy + ordinary, device=self.boxes.device) // (noisy // self.groups)
        return (group[:, None] == group) | (group >= self.groups)


class Denoising(nn.Module):
    """MaskDINO's noise: each box is shifted and scaled, and some labels are redrawn.

    Args:
        queries: about this many noisy objects per image, in as many whole groups as fit.
        box_noise: the largest change, as a share of the box's size.
        label_noise: the share of labels that are redrawn.
    """

    def __init__(
        self,
        classes: Sequence[str],
        width: int = 256,
        queries: int = 100,
        box_noise: float = 0.4,
        label_noise: float = 0.2,
    ) -> None:
        super().__init__()
        self.label_embedding = nn.Embedding(len(classes), width)
        self.queries, self.box_noise, self.label_noise = queries, box_noise, label_noise

    def disturb(self, boxes: Tensor) -> Tensor:
        """[B, groups, slots, 4] true boxes to the queries' boxes, in a multiple of those slots."""
        reach = torch.cat([boxes[..., 2:] / 2, boxes[..., 2:]], -1)
        return (boxes + (2 * torch.rand_like(boxes) - 1) * reach * self.box_noise).clamp(0, 1)

    def forward(self, targets: list[Target]) -> NoisyQueries:
        # At least one slot, so that a batch with no object still uses every parameter.
        slots = max(1, *(len(target.classes) for target in targets))
        groups = max(1, self.queries // slots)

        def grouped(per_image: list[Tensor]) -> Tensor:
            filler = per_image[0].new_zeros(slots, *per_image[0].shape[1:])
            padded = pad_sequence([filler, *per_image], batch_first=True)[1:]
            return padded.unsqueeze(1).repeat_interleave(groups, 1)

        boxes = self.disturb(grouped([target.boxes for target in targets]))
        copies = (1, 1, boxes.shape[2] // slots)
        labels = grouped([target.classes for target in targets]).repeat(copies)
        real = grouped([torch.ones_like(target.classes) for target in targets]).repeat(copies)
        redrawn = torch.rand(labels.shape, device=labels.device) < self.label_noise
        labels = labels.where(
            ~redrawn, torch.randint_like(labels, len(self.label_embedding.weight))
        )
        content = self.label_embedding(labels) * real.unsqueeze(-1)
        return NoisyQueries(content.flatten(1, 2), boxes.flatten(1, 2), groups)


class ContrastiveDenoising(Denoising):
    """DINO's noise: each object also has a copy moved further, which must say "no object"."""

    def disturb(self, boxes: Tensor) -> Tensor:
        distance = torch.cat([torch.rand_like(boxes), 1 + torch.rand_like(boxes)], 2)
        boxes = boxes.repeat(1, 1, 2, 1)
        sign = 2 * torch.randint_like(boxes, 2) - 1
        reach = boxes[..., 2:].repeat(1, 1, 1, 2) / 2
        corners = box_convert(boxes, "cxcywh", "xyxy") + sign * distance * reach * self.box_noise
        return box_convert(corners.clamp(0, 1), "xyxy", "cxcywh").clamp(min=0)
