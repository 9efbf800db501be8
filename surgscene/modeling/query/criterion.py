"""Hungarian matching, and the set loss over every supervised stage."""

from collections import defaultdict

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from ...errors import UserError
from ...ops.precision import full_precision
from ..layers import mean_over_processes
from .losses import BoxLoss, FocalClassLoss, MaskLoss, SoftmaxClassLoss
from .structures import QueryOutputs, Target

_OUTWEIGHS_ALL = 1000.0


class SetCriterion(nn.Module):
    """Each loss that it returns is the sum over the stages.

    Args:
        class_queries: query c always answers for one object of class c, if there is any. Where
            most classes occur at most once a frame, the matching is then stable from the start.
        quality_scores: a matched query's class score learns its mask's IoU instead of 1.
    """

    def __init__(
        self,
        classes: SoftmaxClassLoss | FocalClassLoss,
        masks: MaskLoss | None = None,
        boxes: BoxLoss | None = None,
        class_queries: bool = False,
        quality_scores: bool = False,
    ) -> None:
        super().__init__()
        self.classes, self.masks, self.boxes = classes, masks, boxes
        self.class_queries, self.quality_scores = class_queries, quality_scores

    def forward(self, predictions: QueryOutputs, targets: list[Target]) -> dict[str, Tensor]:
        device = predictions.logits.device
        objects = mean_over_processes(sum(len(target.classes) for target in targets), device)
        with full_precision(objects):
            losses = self.losses(predictions, targets, self.match(predictions, targets), objects)
            if restored := predictions.denoising:
                rounds = len(restored.logits)
                known = [
                    torch.arange(len(t.classes), device=device).expand(rounds, -1) for t in targets
                ]
                groups = rounds // (len(predictions.logits) - 1)
                for name, loss in self.losses(restored, targets, known, objects).items():
                    losses[f"{name}_denoising"] = loss / groups
        return losses

    def cost(self, found: QueryOutputs, image: int, target: Target) -> Tensor:
        cost = self.classes.cost(found.logits[:, image].float(), target)
        if self.boxes and found.boxes is not None:
            cost += self.boxes.cost(found.boxes[:, image], target)
        if self.masks and target.masks is not None and len(target.masks):
            assert found.kernels is not None and found.mask_features is not None
            cost += self.masks.cost(found.kernels[:, image], found.mask_features[image], target)
        if self.class_queries:
            queries = torch.arange(cost.shape[1], device=cost.device)
            cost -= _OUTWEIGHS_ALL * (queries[:, None] == target.classes)
        return cost

    @torch.no_grad()
    def match(self, predictions: QueryOutputs, targets: list[Target]) -> list[Tensor]:
        """Per image, the query of each object at each stage: [stages, N]."""
        queries = predictions.logits.shape[2]
        counts = [len(target.classes) for target in targets]
        if max(counts) > queries:
            raise UserError(
                f"A frame has {max(counts)} objects, but the model has only {queries} queries. "
                "Raise model.network.decoder.queries."
            )
        costs = [self.cost(predictions, image, target) for image, target in enumerate(targets)]
        # One transfer for all stages and images. A non-finite cost must reach the trainer as a
        # non-finite loss, which it skips, and not as SciPy's exception.
        on_cpu = torch.cat(costs, 2).nan_to_num(0, 0, 0).cpu().split(counts, 2)
        chosen = [
            np.stack([linear_sum_assignment(stage.T)[1] for stage in cost.numpy()])
            for cost in on_cpu
        ]
        matches = torch.from_numpy(np.concatenate(chosen, 1))
        return list(matches.to(predictions.logits.device, non_blocking=True).split(counts, 1))

    def losses(
        self, found: QueryOutputs, targets: list[Target], matches: list[Tensor], objects: Tensor
    ) -> dict[str, Tensor]:
        labels = torch.full(found.logits.shape[:3], -1, device=objects.device)
        quality = torch.ones(labels.shape, device=objects.device)
        terms: list[dict[str, Tensor]] = []
        for image, (target, match) in enumerate(zip(targets, matches, strict=True)):
            labels[:, image].scatter_(1, match, target.classes.expand_as(match))
            if self.boxes and found.boxes is not None:
                terms.append(self.boxes(found.boxes[:, image], match, target))
        if self.masks and found.kernels is not None and found.mask_features is not None:
            per_image = zip(
                found.kernels.unbind(1), found.mask_features, matches, targets, strict=True
            )
            for image, (kernels, features, match, target) in enumerate(per_image):
                term, iou = self.masks(kernels, features, match, target)
                terms.append(term)
                if self.quality_scores:
                    quality[:, image].scatter_(1, match, iou)
        losses: dict[str, Tensor] = defaultdict(lambda: objects.new_zeros(()))
        losses["loss_class"] = self.classes(found.logits.float(), labels, quality, objects)
        for term in terms:
            for name, loss in term.items():
                losses[name] = losses[name] + loss / objects
        return dict(losses)
