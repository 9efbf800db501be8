"""The query network for instances (TAFE, Mask2Former, MaskDINO, DINO) and for label maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import torch
import torch.nn.functional as F
from detectron2.structures import Boxes, Instances
from torch import Tensor
from torchvision.ops import box_convert, generalized_box_iou, nms

from ...dataset import IGNORE
from ...errors import UserError
from ...hardware import full_precision
from ...ops.masks import mask_boxes, resize_maps
from ..query.criterion import SetCriterion
from ..query.network import QueryNetwork
from ..query.structures import Predictions, Target, paint
from .base import STRAY_SHARE, Batch, Model, frame_size, label_map_results

# Proposals are stored well below any useful threshold, so that HCT can choose its own.
MIN_PROPOSAL_SCORE, MAX_PROPOSALS, DUPLICATE_IOU = 0.1, 12, 0.7


@dataclass
class Geometry:
    """Three sizes of one frame, each (height, width)."""

    padded: tuple[int, int]  # What the network saw,
    image: tuple[int, int]  # the top-left part of that which holds the picture,
    frame: tuple[int, int]  # and the original.

    def to_frame(self, maps: Tensor) -> Tensor:
        """float32 [N, h, w] maps that cover the padded input, at the frame's size."""
        if self.padded != self.image:
            maps = resize_maps(maps[None], self.padded)[0, :, : self.image[0], : self.image[1]]
        if not maps.is_cpu or maps.requires_grad:
            return resize_maps(maps[None], self.frame)[0]
        resized = maps.new_empty(len(maps), *self.frame)
        for source, target in zip(maps.numpy(), resized.numpy(), strict=True):
            cv2.resize(source, self.frame[::-1], target)  # The same sums, several times faster.
        return resized

    def masks_to_frame(self, logits: Tensor) -> Tensor:
        masks = logits.new_empty(len(logits), *self.frame, dtype=torch.bool)
        # A few at a time bounds the float temporaries; on the CPU, one at a time stays in cache.
        step = 1 if logits.is_cpu else max(1, 2**26 // (self.frame[0] * self.frame[1]))
        for start in range(0, len(masks), step):
            part = slice(start, start + step)
            torch.gt(self.to_frame(logits[part]), 0, out=masks[part])
        return masks

    def boxes_to_frame(self, boxes: Tensor) -> Boxes:
        y, x = (p / i * f for p, i, f in zip(self.padded, self.image, self.frame, strict=True))
        corners = Boxes(box_convert(boxes, "cxcywh", "xyxy") * boxes.new_tensor([x, y, x, y]))
        corners.tensor = corners.tensor.nan_to_num()
        corners.clip(self.frame)
        return corners


class QueryModel(Model):
    """Inputs hold `image`, uint8 RGB [3, H, W]; in training also `instances` or `sem_seg`."""

    network: QueryNetwork
    objects: Callable[[dict[str, Any]], tuple[Tensor, Tensor, Tensor | None]]
    read_out: Callable[[Predictions, int, Geometry], dict[str, Any]]

    def __init__(
        self,
        network: QueryNetwork,
        classes: Sequence[str],
        input_size: Sequence[int],
        criterion: SetCriterion,
    ) -> None:
        super().__init__(list(classes), input_size)
        self.network = network
        self.criterion = criterion

    def forward(self, batch: Batch) -> dict[str, Tensor] | Batch:
        images, geometries = self._collate(batch)
        if self.training:
            targets = [self._target(item, geometries[0].padded) for item in batch]
            return self.criterion(self.network(images, targets), targets)
        predictions = self.network(images)
        with full_precision(images):
            return [self.read_out(predictions, *placed) for placed in enumerate(geometries)]

    def _collate(self, batch: Batch) -> tuple[Tensor, list[Geometry]]:
        multiple = self.network.size_divisibility
        sizes = [tuple(item["image"].shape[-2:]) for item in batch]
        height, width = (
            -(-max(sides) // multiple) * multiple for sides in zip(*sizes, strict=True)
        )
        images = torch.stack([self._pad(item["image"], (height, width)) for item in batch])
        return images, [
            Geometry((height, width), size, frame_size(item))
            for item, size in zip(batch, sizes, strict=True)
        ]

    def _pad(self, maps: Tensor, size: tuple[int, int]) -> Tensor:
        margins = (0, size[1] - maps.shape[-1], 0, size[0] - maps.shape[-2])
        maps = maps.to(self.device, non_blocking=True)
        return F.pad(maps, margins) if any(margins) else maps

    def _target(self, item: dict[str, Any], size: tuple[int, int]) -> Target:
        classes, corners, masks = self.objects(item)
        boxes = box_convert(corners, "xyxy", "cxcywh") / corners.new_tensor(size[::-1] * 2)
        ignore = item["sem_seg"] == IGNORE if "sem_seg" in item else None
        return Target(
            classes.to(self.device, non_blocking=True),
            boxes.to(self.device, non_blocking=True),
            None if masks is None else self._pad(masks, size),
            self._pad(ignore, size) if ignore is not None and ignore.any() else None,
        )


def _class_scores(probabilities: Tensor, found: Predictions, image: int) -> Tensor:
    """[classes, h, w]: each query's mask votes with the query's class probabilities."""
    assert found.kernels is not None and found.mask_features is not None
    masks = paint(found.kernels[-1, image], found.mask_features[image]).float().sigmoid()
    return paint(probabilities.T, masks)


class InstanceModel(QueryModel):
    """Gives `instances`: boxes, scores, classes and, if the network has them, masks.

    With `sem_seg` it also gives scores per pixel, for the background first and then each class.
    """

    def __init__(self, sem_seg: bool = False, **model: Any) -> None:
        super().__init__(**model)
        self.sem_seg = sem_seg

    def objects(self, item: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor | None]:
        truth = item["instances"]
        masks = truth.gt_masks.tensor if truth.has("gt_masks") else None
        return truth.gt_classes, truth.gt_boxes.tensor, masks

    def read_out(self, found: Predictions, image: int, geometry: Geometry) -> dict[str, Any]:
        probabilities = self.network.decoder.probabilities(found.logits[-1, image])
        # A mask's score can only fall below, so the class scores already rule out most pairs.
        scores, pairs = probabilities.flatten().topk(
            min(max(self.max_instances, 100), probabilities.numel())
        )
        scores, pairs = scores[scores >= self.threshold], pairs[scores >= self.threshold]
        queries, classes = pairs // len(self.classes), pairs % len(self.classes)
        logits = None
        if found.kernels is not None and found.mask_features is not None:
            logits = paint(found.kernels[-1, image, queries], found.mask_features[image]).float()
            inside = logits.sign().relu_()
            scores = scores * (logits.sigmoid() * inside).sum((1, 2)) / (inside.sum((1, 2)) + 1e-6)
        kept = scores.argsort(descending=True, stable=True)[: self.max_instances]
        kept = kept[scores[kept] >= self.threshold]

        instances = Instances(geometry.frame, scores=scores[kept], pred_classes=classes[kept])
        if logits is not None:
            instances.pred_masks = geometry.masks_to_frame(logits[kept])
        if found.boxes is not None:
            instances.pred_boxes = geometry.boxes_to_frame(found.boxes[-1, image, queries[kept]])
        else:
            instances.pred_boxes = Boxes(mask_boxes(instances.pred_masks, STRAY_SHARE))
        if not self.sem_seg:
            return {"instances": instances}
        things = _class_scores(probabilities, found, image)
        background = (1 - things.amax(0, keepdim=True)).clamp(min=0)
        return {
            "instances": instances,
            "sem_seg": geometry.to_frame(torch.cat([background, things])),
        }

    def propose(self, item: dict[str, Any], true_boxes: Tensor | None = None) -> dict[str, Tensor]:
        """One box per confident query, with its embedding, in the columns of a proposals file.

        `true_boxes` [N, 4], as fractions, are added with the embeddings of the nearest queries.
        """
        images, (geometry,) = self._collate([item])
        found = self.network(images)
        if found.boxes is None:
            raise UserError(
                "This model predicts no boxes of its own, so it cannot be HCT's detector."
            )
        with full_precision(images):
            boxes = replace(geometry, frame=(1, 1)).boxes_to_frame(found.boxes[-1, 0]).tensor.cpu()
            scores, classes = self.network.decoder.probabilities(found.logits[-1, 0]).cpu().max(1)
            kept = nms(boxes, scores, DUPLICATE_IOU)[:MAX_PROPOSALS]
            kept = kept[scores[kept] >= MIN_PROPOSAL_SCORE]
            truth = boxes[:0] if true_boxes is None else true_boxes.float()
            queries = torch.cat([kept, generalized_box_iou(truth, boxes).nan_to_num(-1).argmax(1)])
        return {
            "boxes": torch.cat([boxes[kept], truth]),
            "scores": torch.cat([scores[kept], torch.ones(len(truth))]),
            "classes": classes[queries],
            "features": found.embeddings[0].float().cpu()[queries],
            "is_truth": torch.arange(len(queries)) >= len(kept),
        }


class SemanticModel(QueryModel):
    """Learns one mask per class of a label map. Gives `sem_seg`, [classes, H, W] scores."""

    task = "semantic"

    def objects(self, item: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor | None]:
        classes = item["sem_seg"].unique()
        classes = classes[classes != IGNORE]
        masks = item["sem_seg"] == classes[:, None, None]
        return classes.long(), mask_boxes(masks), masks

    def read_out(self, found: Predictions, image: int, geometry: Geometry) -> dict[str, Any]:
        probabilities = self.network.decoder.probabilities(found.logits[-1, image])
        return label_map_results(geometry.to_frame(_class_scores(probabilities, found, image)))
