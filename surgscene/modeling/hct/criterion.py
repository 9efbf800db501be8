"""HCT's objective (sections III-C and III-E), on labels that may be partial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
import torch.distributed as dist
import torch.distributed.nn.functional as across
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.precision import full_precision
from ...structures.tasks import ACTION, INSTRUMENT
from ..layers import MLP, mean_over_processes
from .network import TaskOutputs

TASK_WEIGHTS = {"phase": 0.3, "step": 0.2, "instrument": 0.3, "action": 0.2}  # Section IV-B.


@dataclass
class TaskLabel:
    """One task's labels, and which of them are known: [B] for a clip's task, [B, N] for boxes."""

    values: Tensor  # Class indices; for actions [B, N, classes] of 0 and 1.
    known: Tensor


class TaskCriterion(nn.Module):
    """The weighted task losses, plus ICL.

    Args:
        width: of the task features.
        pairs: the pairs of tasks that ICL draws together; those that the model lacks are skipped.
        task_weights: λ; 0 leaves a task untrained.
        class_weights: by task, one weight per class.
        sums_actions: a box's action loss is the sum over the classes. By default it is their mean,
            as in TAPIR, the benchmark's own model.
    """

    def __init__(
        self,
        classes: Mapping[str, Sequence[str]],
        width: int = 768,
        pairs: Sequence[Sequence[str]] = (("phase", "step"), ("instrument", "action")),
        task_weights: Mapping[str, float] = TASK_WEIGHTS,
        class_weights: Mapping[str, Sequence[float]] | None = None,
        temperature: float = 0.07,
        contrast_weight: float = 1.0,
        sums_actions: bool = False,
    ) -> None:
        super().__init__()
        self.pairs = [(a, b) for a, b in pairs if a in classes and b in classes]
        self.task_weights, self.class_weights = dict(task_weights), class_weights or {}
        self.temperature, self.contrast_weight = temperature, contrast_weight
        self.sums_actions = sums_actions
        tasks = sorted({task for pair in self.pairs for task in pair})
        self.contrast = nn.ModuleDict({task: MLP(width, width // 3, 128) for task in tasks})

    def forward(
        self, outputs: TaskOutputs, labels: Mapping[str, TaskLabel], has_boxes: Tensor
    ) -> dict[str, Tensor]:
        """`has_boxes` [B] marks the clips whose keyframe has an instrument to contrast."""
        with full_precision(has_boxes):
            losses = {
                f"loss_{task}": self.task_weights[task]
                * self._task_loss(task, logits.float(), labels[task])
                for task, logits in outputs.logits.items()
            }
            points = {
                task: F.normalize(project(outputs.features[task].float()))
                for task, project in self.contrast.items()
            }
            for pair in self.pairs:
                usable = has_boxes if INSTRUMENT.name in pair else torch.ones_like(has_boxes)
                first, second = (_gather(points[task]) for task in pair)
                loss = info_nce(first, second, _gather(usable), self.temperature)
                losses[f"loss_icl_{pair[0]}_{pair[1]}"] = self.contrast_weight * loss
        return losses

    def _task_loss(self, task: str, logits: Tensor, label: TaskLabel) -> Tensor:
        weights = logits.new_ones(logits.shape[-1])
        if task in self.class_weights:
            weights[: len(self.class_weights[task])] = logits.new_tensor(
                list(self.class_weights[task])
            )
        if task == ACTION.name:
            each = F.binary_cross_entropy_with_logits(
                logits, label.values, pos_weight=weights, reduction="none"
            )
            each = each.sum(-1) if self.sums_actions else each.mean(-1)
        else:
            each = F.cross_entropy(logits.movedim(-1, 1), label.values, weights, reduction="none")
        return (each * label.known).sum() / mean_over_processes(label.known.sum(), logits.device)


def info_nce(first: Tensor, second: Tensor, usable: Tensor, temperature: float) -> Tensor:
    """L_ci + L_cj for unit vectors [B, D]: the same clip is the positive, the others negatives."""
    pairs = (usable[:, None] & usable) | torch.eye(
        len(usable), dtype=torch.bool, device=usable.device
    )
    similarity = (first @ second.T / temperature).masked_fill(~pairs, -torch.inf)
    both = similarity.log_softmax(0).diagonal() + similarity.log_softmax(1).diagonal()
    return -both.sum() / usable.sum().clamp(min=1)  # An unusable clip meets only itself: log 1.


def _gather(x: Tensor) -> Tensor:
    """All processes' rows, with gradients. Their batches may differ in length by one."""
    if not dist.is_initialized():
        return x
    lengths = torch.zeros(dist.get_world_size(), dtype=torch.int64, device=x.device)
    lengths[dist.get_rank()] = len(x)
    dist.all_reduce(lengths)
    before, after = int(lengths[: dist.get_rank()].sum()), int(lengths[dist.get_rank() + 1 :].sum())
    placed = F.pad(x.float(), (0, 0) * (x.dim() - 1) + (before, after))
    return across.all_reduce(placed).to(x.dtype)
