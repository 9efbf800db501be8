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

from ...dataset import IGNORE
from ...errors import UserError, suggest
from ...ops.masks import mask_boxes
from ..layers import IMAGENET_MEAN, IMAGENET_STD
from .base import Batch, Model, label_map_results

ARCHITECTURES = ("mask_rcnn_fpn", "cascade_rcnn")


class _BottomUp(Backbone):
    """Lets Detectron2's FPN read a backbone's last four maps."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.backbone = backbone

    def output_shape(self) -> dict[str, ShapeSpec]:
        shapes = list(self.backbone.output_shape().items())[-4:]
        return {name: ShapeSpec(channels=s.channels, stride=s.stride) for name, s in shapes}

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self.backbone(images)


class RcnnModel(Model):
    """`architecture` names one of the installed Detectron2's model configs."""

    def __init__(
        self, architecture: str, backbone: Any, classes: Sequence[str], input_size: Sequence[int]
    ) -> None:
        super().__init__(list(classes), input_size)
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

    def forward(self, batch: Batch) -> dict[str, Tensor] | Batch:
        if self.training:
            return self.network(batch)
        results = self.network(batch)
        found = [result["instances"] for result in results]  # Each is sorted by score.
        return [{"instances": i[i.scores >= self.threshold][: self.max_instances]} for i in found]


class SemanticRcnnModel(RcnnModel):
    """An R-CNN on label maps: each connected region but the background's is an object."""

    task = "semantic"

    def forward(self, batch: Batch) -> dict[str, Tensor] | Batch:
        if self.training:
            return self.network(
                [item | {"instances": _regions(item["sem_seg"].cpu())} for item in batch]
            )
        return [label_map_results(self._class_scores(r["instances"])) for r in self.network(batch)]

    def _class_scores(self, found: Instances) -> Tensor:
        """A pixel takes the class of the surest mask on it, if that is surer than not."""
        scores = torch.zeros(len(self.classes), *found.image_size, device=self.device)
        scores[0] = 0.5
        for mask, score, index in zip(
            found.pred_masks, found.scores, found.pred_classes, strict=True
        ):
            scores[index] = torch.maximum(scores[index], mask * score)
        return scores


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
