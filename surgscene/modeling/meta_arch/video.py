"""HCT on clips."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.ops import box_iou

from ...structures.result import FrameResult
from ...structures.tasks import ACTION, FRAME_TASKS, INSTRUMENT, WORKFLOW
from ..hct.criterion import TaskCriterion, TaskLabel
from ..hct.network import HCT, Proposals
from ..postprocessing.workflow import workflow_result
from .base import Batch, Model, unwrapped

MATCH_IOU = 0.5  # From which a box takes a true box's labels; the metric's own threshold.
CACHED_FRAMES = 8192


class VideoModel(Model):
    """Gives `phase` and `step` scores, and `instances` with `instrument` and `action` scores.

    An input holds `frames`, the clip's distinct frames as uint8 RGB [N, 3, H, W], and `clip` [T],
    their order. Its `proposals` have `boxes` (fractions of the frame), `scores`, `classes` and
    `features`. Training labels are `phase`, `step` and `truth` (`boxes`, `instrument`, `actions`).

    Args:
        lookahead: how many of a clip's frames lie after its keyframe. 0 is causal.
        box_threshold: the least confidence of a detected box.
        detector: lets a stream find the boxes itself.
        detector_id: the fingerprint of the detector whose features this model was trained on.
    """

    tasks = WORKFLOW
    reads_clips = True
    usual_threshold = 0.0  # `box_threshold` has already chosen.
    fps = 1.0  # The rate of a clip's frames (section IV-A).
    network: HCT

    def __init__(
        self,
        network: HCT,
        classes: Mapping[str, Sequence[str]],
        input_size: Sequence[int],
        criterion: TaskCriterion | None = None,
        lookahead: int = 0,
        box_threshold: float = 0.75,
        detector: Model | None = None,
        detector_id: str | None = None,
    ) -> None:
        super().__init__(classes, input_size)
        if not 0 <= lookahead < network.trunk.frames:
            raise ValueError(f"lookahead must be from 0 to {network.trunk.frames - 1}")
        self.network, self.criterion = network, criterion
        self.lookahead, self.box_threshold = lookahead, box_threshold
        self.detector = detector.requires_grad_(False) if detector else None
        self.detector_id = detector_id
        self.keeps_features = False  # Adds each task's pooled `features` to the results.
        self._encoded: OrderedDict[Any, Tensor] = OrderedDict()

    @property
    def backbone(self) -> nn.Module:
        return unwrapped(getattr(self.network.trunk, "backbone", self.network.trunk))

    def backbone_parameters(self) -> Iterable[nn.Parameter]:
        return [
            p for name, p in self.backbone.named_parameters() if not name.startswith("adapters.")
        ]

    def encode(self, batch: Batch) -> Tensor:
        """[B, T, ...], each frame as the trunk encodes it."""
        return torch.stack([self._encode(item)[item["clip"]] for item in batch])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        assert self.criterion, "A model from a file has no loss. Start a recipe from it instead."
        clips = self.encode(batch)
        proposals = self._collate([self._confident(item) for item in batch])
        labels = self._labels(batch, proposals)
        return self.criterion(self.network(clips, proposals), labels, proposals.present.any(1))

    def _encode(self, item: dict[str, Any]) -> Tensor:
        """A backbone that does not change sees each frame with a `frame_keys` entry only once."""
        trunk, frames = self.network.trunk, item["frames"].to(self.device, non_blocking=True)
        fixed = hasattr(trunk, "backbone") and (trunk.frozen or not self.training)
        if not fixed or "frame_keys" not in item:
            return trunk.encode(frames)
        for key, frame in zip(item["frame_keys"], frames, strict=True):
            # One at a time, so that the result does not depend on what else was missing.
            self._encoded[key] = (
                self._encoded.pop(key) if key in self._encoded else trunk.encode(frame[None])[0]
            )
        encoded = torch.stack([self._encoded[key] for key in item["frame_keys"]])
        while len(self._encoded) > CACHED_FRAMES:
            self._encoded.popitem(last=False)
        return encoded

    def _confident(self, item: dict[str, Any]) -> dict[str, Tensor]:
        found = item.get("proposals")
        if found is None or not self.network.reads_boxes:
            return {
                "boxes": torch.zeros(0, 4),
                "features": torch.zeros(0, self.network.feature_width),
            }
        return {
            name: values[found["scores"] >= self.box_threshold] for name, values in found.items()
        }

    def _collate(self, found: list[dict[str, Tensor]]) -> Proposals:
        def padded(per_clip: list[Tensor]) -> Tensor:
            spare = per_clip[0].new_zeros(1, *per_clip[0].shape[1:])  # No axis may be empty.
            rows = [x.to(self.device) for x in (spare, *per_clip)]
            return pad_sequence(rows, batch_first=True)[1:]

        boxes, features = ([clip[name].float() for clip in found] for name in ("boxes", "features"))
        return Proposals(
            padded(boxes), padded(features), padded([torch.ones(len(b)) for b in boxes]) > 0
        )

    def _labels(self, batch: Batch, proposals: Proposals) -> dict[str, TaskLabel]:
        labels = {}
        for task in (task.name for task in FRAME_TASKS):
            values = torch.tensor([item.get(task, -1) for item in batch], device=self.device)
            labels[task] = TaskLabel(values.clamp(min=0), values >= 0)
        shape = proposals.present.shape
        no_instrument = len(self.classes.get(INSTRUMENT.name, []))
        instrument = torch.full(shape, no_instrument)
        action = torch.zeros(*shape, len(self.classes.get(ACTION.name, [])))
        for index, (item, boxes) in enumerate(zip(batch, proposals.boxes.cpu(), strict=True)):
            if "truth" in item and len(item["truth"]["boxes"]):
                iou, nearest = box_iou(boxes, item["truth"]["boxes"].cpu()).nan_to_num().max(1)
                for box in (iou >= MATCH_IOU).nonzero()[:, 0].tolist():
                    instrument[index, box] = item["truth"]["instrument"][nearest[box]]
                    if ACTION.name in self.classes:
                        action[index, box, item["truth"]["actions"][nearest[box]]] = 1
        known = proposals.present & torch.tensor(
            [["truth" in item] for item in batch], device=self.device
        )
        return labels | {
            INSTRUMENT.name: TaskLabel(instrument.to(self.device), known),
            ACTION.name: TaskLabel(action.to(self.device), known),
        }

    def predict(self, batch: Batch) -> list[FrameResult]:
        return self.predict_encoded(self.encode(batch), batch)

    def predict_encoded(self, clips: Tensor, batch: Batch) -> list[FrameResult]:
        found = [self._confident(item) for item in batch]
        outputs = self.network(clips, self._collate(found))
        chances, results = outputs.probabilities(), []
        for index, item in enumerate(batch):
            own = {task: x[index] for task, x in chances.items()}
            result = workflow_result(
                own, found[index], (item["height"], item["width"]), self.task_classes
            )
            sure = [instance for instance in result.found if instance.score >= self.threshold]
            result.instances = result.instances and sure[: self.max_instances]
            if self.keeps_features:
                result.features = {task: x[index].float() for task, x in outputs.features.items()}
            results.append(result)
        return results
