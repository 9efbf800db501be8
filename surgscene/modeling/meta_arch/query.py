"""The query network for instances (TAFE, Mask2Former, MaskDINO, DINO) and for label maps."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert

from ...ops.masks import mask_boxes, pad_maps, padded_size
from ...ops.precision import full_precision
from ...structures.result import FrameResult
from ...structures.tasks import IGNORE, LABEL_MAPS
from ..postprocessing import queries
from ..postprocessing.geometry import Geometry
from ..query.criterion import SetCriterion
from ..query.network import QueryNetwork
from ..query.structures import Answers, Target
from .base import Batch, Model, frame_size


class QueryModel(Model):
    """Inputs hold `image`, uint8 RGB [3, H, W]; in training also `instances` or `sem_seg`.

    Only training needs the `criterion`.
    """

    network: QueryNetwork
    objects: Callable[[dict[str, Any]], tuple[Tensor, Tensor, Tensor | None]]
    postprocess: Callable[[Answers, Geometry], FrameResult]

    def __init__(
        self,
        network: QueryNetwork,
        classes: Sequence[str],
        input_size: Sequence[int],
        criterion: SetCriterion | None = None,
    ) -> None:
        super().__init__(classes, input_size)
        self.network, self.criterion = network, criterion

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        assert self.criterion, "A model from a file has no loss. Start a recipe from it instead."
        images, geometries = self._collate(batch)
        targets = [self._target(item, geometries[0].padded) for item in batch]
        return self.criterion(self.network(images, targets), targets)

    def predict(self, batch: Batch) -> list[FrameResult]:
        images, geometries = self._collate(batch)
        answers = self.network.answers(self.network(images))
        with full_precision(images):
            return [self.postprocess(answers.of_image(n), g) for n, g in enumerate(geometries)]

    def _collate(self, batch: Batch) -> tuple[Tensor, list[Geometry]]:
        sizes = [tuple(item["image"].shape[-2:]) for item in batch]
        padded = padded_size(
            list(map(max, zip(*sizes, strict=True))), self.network.size_divisibility
        )
        images = torch.stack([self._pad(item["image"], padded) for item in batch])
        placed = zip(sizes, map(frame_size, batch), strict=True)
        return images, [Geometry(padded, image, frame) for image, frame in placed]

    def _pad(self, maps: Tensor, size: tuple[int, int]) -> Tensor:
        return pad_maps(maps.to(self.device, non_blocking=True), size)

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

    def postprocess(self, answers: Answers, geometry: Geometry) -> FrameResult:
        result = queries.instances(
            answers, geometry, self.classes, self.threshold, self.max_instances
        )
        if self.sem_seg:
            things = queries.class_maps(answers)
            background = (1 - things.amax(0, keepdim=True)).clamp(min=0)
            result.label_scores = geometry.to_frame(torch.cat([background, things]))
        return result

    def propose(self, item: dict[str, Any], true_boxes: Tensor | None = None) -> dict[str, Tensor]:
        images, (geometry,) = self._collate([item])
        answers = self.network.answers(self.network(images)).of_image(0)
        with full_precision(images):
            return queries.proposals(answers, geometry, true_boxes)


class SemanticModel(QueryModel):
    """Learns one mask per class of a label map. Gives `sem_seg`, [classes, H, W] scores."""

    tasks = LABEL_MAPS

    def objects(self, item: dict[str, Any]) -> tuple[Tensor, Tensor, Tensor | None]:
        classes = item["sem_seg"].unique()
        classes = classes[classes != IGNORE]
        masks = item["sem_seg"] == classes[:, None, None]
        return classes.long(), mask_boxes(masks), masks

    def postprocess(self, answers: Answers, geometry: Geometry) -> FrameResult:
        return queries.label_map(geometry.to_frame(queries.class_maps(answers)), self.classes)
