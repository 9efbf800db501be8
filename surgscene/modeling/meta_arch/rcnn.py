"""Detectron2's own Mask R-CNN and Cascade Mask R-CNN, as baselines."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from detectron2.config import LazyConfig, instantiate
from detectron2.layers import ShapeSpec
from detectron2.modeling import Backbone
from torch import Tensor

from ...errors import UserError, suggest
from ..layers import IMAGENET_MEAN, IMAGENET_STD
from .base import Batch, Model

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
