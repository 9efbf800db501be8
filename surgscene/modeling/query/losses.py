"""The terms of the set loss. Each gives a matching cost and a loss, for all stages at once.

A cost is [stages, Q, N] for one image with N objects. A loss takes `match` [stages, N], the query
that answers for each object, and sums over stages and objects.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torchvision.ops import (
    box_convert,
    generalized_box_iou,
    generalized_box_iou_loss,
    sigmoid_focal_loss,
)

from ...ops.masks import sample_points
from .structures import Target, paint


def matched(per_query: Tensor, match: Tensor) -> Tensor:
    """[stages, Q, D] to [stages, N, D]."""
    return per_query.gather(1, match.unsqueeze(-1).expand(-1, -1, per_query.shape[-1]))


class SoftmaxClassLoss(nn.Module):
    """Mask2Former's: cross entropy, with a light "no object" class."""

    def __init__(self, weight: float = 2.0, no_object: float = 0.1) -> None:
        super().__init__()
        self.weight, self.no_object = weight, no_object

    def cost(self, logits: Tensor, target: Target) -> Tensor:
        return -self.weight * logits.softmax(-1)[..., target.classes]

    def forward(self, logits: Tensor, labels: Tensor, quality: Tensor, objects: Tensor) -> Tensor:
        """`labels` is [stages, B, Q], with -1 for no object, and `quality` the score to learn."""
        surprise = -logits.log_softmax(-1)
        own = surprise.gather(-1, labels.unsqueeze(-1) % logits.shape[-1]).squeeze(-1)
        weights = torch.where(labels < 0, self.no_object, 1.0)
        loss = (weights * surprise[..., -1].lerp(own, quality)).sum() / weights.sum()
        return self.weight * len(logits) * loss


class FocalClassLoss(nn.Module):
    """DINO's and MaskDINO's: an independent focal loss per class."""

    def __init__(self, weight: float = 4.0, alpha: float = 0.25, gamma: float = 2.0) -> None:
        super().__init__()
        self.weight, self.alpha, self.gamma = weight, alpha, gamma

    def focal(self, logits: Tensor, truth: Tensor) -> Tensor:
        return self.weight * sigmoid_focal_loss(logits, truth, self.alpha, self.gamma)

    def cost(self, logits: Tensor, target: Target) -> Tensor:
        logits = logits[..., target.classes]
        ones = torch.ones_like(logits)
        return self.focal(logits, ones) - self.focal(logits, 1 - ones)

    def forward(self, logits: Tensor, labels: Tensor, quality: Tensor, objects: Tensor) -> Tensor:
        truth = labels.unsqueeze(-1) == torch.arange(logits.shape[-1], device=labels.device)
        return self.focal(logits, truth * quality.unsqueeze(-1)).sum() / objects


class BoxLoss(nn.Module):
    def __init__(self, l1_weight: float = 5.0, giou_weight: float = 2.0) -> None:
        super().__init__()
        self.l1_weight, self.giou_weight = l1_weight, giou_weight

    def cost(self, boxes: Tensor, target: Target) -> Tensor:
        l1 = (boxes.unsqueeze(2) - target.boxes).abs().sum(-1)
        giou = generalized_box_iou(_corners(boxes).flatten(0, 1), _corners(target.boxes))
        return self.l1_weight * l1 - self.giou_weight * giou.view_as(l1)

    def forward(self, boxes: Tensor, match: Tensor, target: Target) -> dict[str, Tensor]:
        boxes = matched(boxes, match)
        truth = target.boxes.expand_as(boxes)
        giou = generalized_box_iou_loss(_corners(boxes), _corners(truth), reduction="sum")
        l1 = (boxes - truth).abs().sum()
        return {"loss_box": self.l1_weight * l1, "loss_giou": self.giou_weight * giou}


class MaskLoss(nn.Module):
    """Cross entropy and Dice at sampled points (Mask2Former, section 3.3).

    Args:
        points: per mask.
        oversampling: candidates drawn per point.
        importance: the share of points that are the least certain candidates.
    """

    def __init__(
        self,
        mask_weight: float = 5.0,
        dice_weight: float = 5.0,
        points: int = 12544,
        oversampling: float = 3.0,
        importance: float = 0.75,
    ) -> None:
        super().__init__()
        self.mask_weight, self.dice_weight = mask_weight, dice_weight
        self.points, self.oversampling, self.importance = points, oversampling, importance

    def cost(self, kernels: Tensor, features: Tensor, target: Target) -> Tensor:
        assert target.masks is not None
        points = torch.rand(1, self.points, 2, device=features.device)
        counted = _counted(target, points)[0]
        truth = (sample_points(target.masks[None], points)[0] * counted).T  # [P, N]
        # Sampling is linear, so all stages' masks come from one reading of the features.
        sampled = sample_points(features[None], points)[0].to(kernels.dtype)
        costs = []
        for some in kernels.contiguous().split(len(kernels) if kernels.is_cuda else 1):  # In cache.
            logits = (some @ sampled).float()
            entropy = (F.softplus(logits) @ counted).unsqueeze(-1) - logits @ truth
            inside = logits.sigmoid_()
            dice = _dice(inside @ truth, (inside @ counted).unsqueeze(-1) + truth.sum(0))
            costs.append(
                self.mask_weight * entropy / counted.sum().clamp(min=1) + self.dice_weight * dice
            )
        return torch.cat(costs)

    def choose_points(self, logits: Tensor) -> Tensor:
        """[M, points, 2] for [M, 1, h, w] masks: mostly where each is least certain."""
        drawn, uncertain = int(self.points * self.oversampling), int(self.points * self.importance)
        candidates = torch.rand(len(logits), drawn, 2, device=logits.device)
        certainty = sample_points(logits, candidates)[:, 0].abs()
        chosen = certainty.topk(uncertain, largest=False, sorted=False).indices
        anywhere = torch.rand(len(logits), self.points - uncertain, 2, device=logits.device)
        return torch.cat([matched(candidates, chosen), anywhere], 1)

    def forward(
        self, kernels: Tensor, features: Tensor, match: Tensor, target: Target
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The losses, and each matched mask's IoU [stages, N] on evenly drawn points."""
        masks = paint(matched(kernels, match).transpose(0, 1).flatten(0, 1), features)[:, None]
        if target.masks is None or not len(masks):
            nothing = masks.float().sum() * 0  # Keeps every parameter in the graph.
            return {"loss_mask": nothing, "loss_dice": nothing}, torch.ones_like(match).float()
        points = self.choose_points(masks.detach())  # [N * stages, P, 2]
        logits = sample_points(masks, points)[:, 0]
        by_object = points.view(len(target.masks), -1, 2)
        truth = sample_points(target.masks[:, None], by_object).view_as(logits)
        counted = _counted(target, points)
        entropy = F.binary_cross_entropy_with_logits(logits, truth, counted, reduction="none")
        entropy = entropy.sum(1) / counted.sum(1).clamp(min=1)
        inside, truth = logits.sigmoid() * counted, truth * counted
        dice = _dice((inside * truth).sum(1), inside.sum(1) + truth.sum(1))
        losses = {
            "loss_mask": self.mask_weight * entropy.sum(),
            "loss_dice": self.dice_weight * dice.sum(),
        }
        found, true = (x[:, int(self.points * self.importance) :] > 0.5 for x in (inside, truth))
        iou = ((found & true).sum(1) + 0.5) / ((found | true).sum(1) + 1)
        return losses, iou.view(match.shape[::-1]).T


def _dice(overlap: Tensor, total: Tensor) -> Tensor:
    return 1 - (2 * overlap + 1) / (total + 1)


def _counted(target: Target, points: Tensor) -> Tensor:
    """1 at each of the [M, P, 2] points that carries a label, 0 at ignored ones."""
    if target.ignore is None:
        return points.new_ones(points.shape[:2])
    touched = sample_points(target.ignore[None, None], points.view(1, -1, 2)) > 0
    return (~touched).float().view(points.shape[:2])


def _corners(boxes: Tensor) -> Tensor:
    return box_convert(boxes, "cxcywh", "xyxy")
