"""Detectron2's own Mask R-CNN and Cascade Mask R-CNN, as baselines."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import cv2
import numpy as np
import torch
from detectron2.config import LazyConfig, instantiate
from detectron2.layers import ShapeSpec
from detectron2.modeling import Backbone
from detectron2.structures import BitMasks, Boxes, Instances
from torch import Tensor

from ...errors import UserError, suggest
from ...ops.masks import mask_boxes, padded_size, resize_maps
from ...structures.instances import from_detectron2
from ...structures.result import FrameResult
from ...structures.tasks import IGNORE, LABEL_MAPS
from ..layers import IMAGENET_MEAN, IMAGENET_STD
from ..postprocessing.queries import label_map
from ..query.pyramid import nearest_map
from .base import Batch, Model

ARCHITECTURES = ("mask_rcnn_fpn", "cascade_rcnn")


class _BottomUp(Backbone):
    """Gives Detectron2's FPN the four maps that it reads, from any backbone's nearest ones."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone
        self.sources = {stride: nearest_map(backbone, stride) for stride in (4, 8, 16, 32)}

    def output_shape(self) -> dict[str, ShapeSpec]:
        shapes = self.backbone.output_shape()
        return {
            f"stride{stride}": ShapeSpec(channels=shapes[source].channels, stride=stride)
            for stride, source in self.sources.items()
        }

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        size = images.shape[-2:]
        multiple = getattr(self.backbone, "size_divisibility", 0) or 1
        maps = self.backbone(resize_maps(images, padded_size(size, multiple)))
        return {
            f"stride{stride}": resize_maps(maps[source], tuple(side // stride for side in size))
            for stride, source in self.sources.items()
        }


class RcnnModel(Model):
    """`architecture` names one of the installed Detectron2's model configs."""

    def __init__(
        self, architecture: str, backbone: Any, classes: Sequence[str], input_size: Sequence[int]
    ) -> None:
        super().__init__(classes, input_size)
        if architecture not in ARCHITECTURES:
            raise UserError(
                f"Unknown R-CNN {architecture!r}. {suggest(architecture, ARCHITECTURES)}"
            )
        # By path: importing detectron2.model_zoo needs pkg_resources, which setuptools dropped.
        path = files("detectron2") / "model_zoo/configs/common/models" / f"{architecture}.py"
        config = LazyConfig.load(str(path)).model
        bottom_up = _BottomUp(backbone)
        config.backbone.in_features = list(bottom_up.output_shape())
        config.backbone.bottom_up = bottom_up
        config.roi_heads.num_classes = len(classes)
        config.update(pixel_mean=IMAGENET_MEAN, pixel_std=IMAGENET_STD, input_format="RGB")
        self.network = instantiate(config)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.network(batch)

    def predict(self, batch: Batch) -> list[FrameResult]:
        return [self.postprocess(output["instances"]) for output in self.network(batch)]

    def postprocess(self, found: Instances) -> FrameResult:
        kept = found[found.scores >= self.threshold][: self.max_instances]  # They come sorted.
        return from_detectron2({"instances": kept}, self.task_classes)


class SemanticRcnnModel(RcnnModel):
    """An R-CNN on label maps: each connected region but the background's is an object."""

    tasks = LABEL_MAPS

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        return self.network(
            [item | {"instances": _regions(item["sem_seg"].cpu())} for item in batch]
        )

    def postprocess(self, found: Instances) -> FrameResult:
        """A pixel takes the class of the surest mask on it, if that is surer than not."""
        scores = torch.zeros(len(self.classes), *found.image_size, device=self.device)
        scores[0] = 0.5
        for mask, score, index in zip(
            found.pred_masks, found.scores, found.pred_classes, strict=True
        ):
            scores[index] = torch.maximum(scores[index], mask * score)
        return label_map(scores, self.classes)


def _regions(labels: Tensor) -> Instances:
    classes, masks = [], []
    for index in set(labels.unique().tolist()) - {0, IGNORE}:
        count, parts = cv2.connectedComponents((labels == index).byte().numpy())
        classes += [index] * (count - 1)
        masks += [parts == part for part in range(1, count)]
    stacked = torch.from_numpy(np.array(masks, bool).reshape(-1, *labels.shape))
    return Instances(
        tuple(labels.shape),
        gt_classes=torch.tensor(classes, dtype=torch.int64),
        gt_masks=BitMasks(stacked),
        gt_boxes=Boxes(mask_boxes(stacked)),
    )
