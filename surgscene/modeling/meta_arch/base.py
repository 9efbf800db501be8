"""What the engine and the predictor ask of every model."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from detectron2.structures import Boxes, Instances
from torch import Tensor, nn

from ...ops.masks import mask_boxes

STRAY_SHARE = 0.02  # A detached speck below this share of a mask stays outside its box.

Batch = list[dict[str, Any]]

# Parts that add new layers round a backbone, each with the attribute that holds it.
_WRAPPERS = {
    "WithDetail": "backbone",
    "_BottomUp": "backbone",
    "FPN": "bottom_up",
    "SimpleFeaturePyramid": "net",
}


class Model(nn.Module):
    """Returns losses in training, and otherwise one dict of results per input.

    Attributes:
        task: "instances", "semantic" or "workflow"; decides which labels and metrics apply.
        classes: names in the order of the outputs; per task for a video model.
        input_size: the (height, width) to which frames are stretched.
        threshold: the least score of a returned instance.
        usual_threshold: what `Predictor` sets it to, unless told otherwise.
        max_instances: the most instances returned per frame.
    """

    task = "instances"
    usual_threshold = 0.5
    network: Any

    def __init__(self, classes: Any, input_size: Sequence[int]) -> None:
        super().__init__()
        self.classes = classes
        self.input_size = (int(input_size[0]), int(input_size[1]))
        self.threshold = 0.0
        self.max_instances = 100

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def backbone_parameters(self) -> Iterable[nn.Parameter]:
        """Those that come from pretraining, and so learn at the backbone's rate."""
        return unwrapped(self.network.backbone).parameters()


def unwrapped(backbone: nn.Module) -> nn.Module:
    inner = _WRAPPERS.get(type(backbone).__name__)
    return unwrapped(getattr(backbone, inner)) if inner else backbone


def frame_size(item: dict[str, Any]) -> tuple[int, int]:
    """The size at which results are wanted: the original frame's, where the input gives it."""
    if "height" in item:
        return item["height"], item["width"]
    return item["image"].shape[-2], item["image"].shape[-1]


def label_map_results(scores: Tensor) -> dict[str, Any]:
    """`sem_seg` [classes, H, W], and the same as `instances`: one region per class found."""
    best, labels = scores.max(0)
    areas = labels.flatten().bincount()
    classes = areas.nonzero()[:, 0]
    share = best / scores.sum(0).clamp(min=1e-12)
    masks = labels == classes[:, None, None]
    regions = Instances(
        tuple(labels.shape),
        scores=(labels.flatten().bincount(share.flatten().double()) / areas)[classes].float(),
        pred_classes=classes,
        pred_masks=masks,
        pred_boxes=Boxes(mask_boxes(masks, STRAY_SHARE)),
    )
    return {"sem_seg": scores, "instances": regions}
