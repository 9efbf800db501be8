"""What the engine and the predictor ask of every model."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ...structures.instances import to_detectron2
from ...structures.result import FrameResult
from ...structures.tasks import OBJECTS

Batch = list[dict[str, Any]]

# Parts that add new layers round a backbone, each with the attribute that holds it.
_WRAPPERS = {
    "WithDetail": "backbone",
    "_BottomUp": "backbone",
    "FPN": "bottom_up",
    "SimpleFeaturePyramid": "net",
}


class Model(nn.Module):
    """As Detectron2's models, it returns losses in training, and otherwise a dict per input.

    Attributes:
        tasks: decides which labels and metrics apply.
        classes: names in the order of the outputs; per task for a video model.
        input_size: the (height, width) to which frames are stretched.
        threshold: the least score of a returned instance.
        usual_threshold: what `Predictor` sets it to, unless told otherwise.
        max_instances: the most instances returned per frame.
    """

    tasks = OBJECTS
    reads_clips = False
    usual_threshold = 0.5
    network: Any

    def __init__(self, classes: Any, input_size: Sequence[int]) -> None:
        super().__init__()
        self.task_classes = self.tasks.by_task(classes)
        self.classes: Any = self.tasks.for_model(self.task_classes)
        self.input_size = (int(input_size[0]), int(input_size[1]))
        self.threshold = 0.0
        self.max_instances = 100

    def forward(self, batch: Batch) -> dict[str, Tensor] | Batch:
        if self.training:
            return self.losses(batch)
        return [self.for_detectron2(result) for result in self.predict(batch)]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        raise NotImplementedError

    def predict(self, batch: Batch) -> list[FrameResult]:
        raise NotImplementedError

    def for_detectron2(self, result: FrameResult) -> dict[str, Any]:
        return to_detectron2(result, self.task_classes, self.device)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def backbone(self) -> nn.Module:
        return unwrapped(self.network.backbone)

    def backbone_parameters(self) -> Iterable[nn.Parameter]:
        """Those that come from pretraining, and so learn at the backbone's rate."""
        return self.backbone.parameters()


def unwrapped(backbone: nn.Module) -> nn.Module:
    inner = _WRAPPERS.get(type(backbone).__name__)
    return unwrapped(getattr(backbone, inner)) if inner else backbone


def frame_size(item: dict[str, Any]) -> tuple[int, int]:
    """The size at which results are wanted: the original frame's, where the input gives it."""
    if "height" in item:
        return item["height"], item["width"]
    return item["image"].shape[-2], item["image"].shape[-1]
