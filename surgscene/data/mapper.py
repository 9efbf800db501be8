"""From a dataset dict to a still-image model's input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances

from .. import rle
from ..dataset import IGNORE, Record
from ..images import read_frame, read_label_map
from ..ops.masks import mask_boxes
from .augmentation import Augmentation, View
from .inputs import frame_input

IDENTITY_KEYS = ("file_name", "image_id", "video", "frame", "height", "width")


def box_fractions(record: Record) -> np.ndarray:
    """The record's boxes as corners, in fractions of the frame: [N, 4]."""
    boxes = np.array([item["bbox"] for item in record["annotations"]], float).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes / ([record["width"], record["height"]] * 2)


class FrameMapper:
    """Gives `image`, stretched to `size`. With an augmentation it is for training, and also gives
    `instances` and `sem_seg` in the image's pixels.
    """

    def __init__(self, size: Sequence[int], augmentation: Augmentation | None = None) -> None:
        self.size = (int(size[0]), int(size[1]))
        self.augmentation = augmentation

    def __call__(self, record: Record) -> dict[str, Any]:
        item = {key: record[key] for key in IDENTITY_KEYS}
        if self.augmentation is None:
            return item | frame_input(read_frame(record), self.size)
        view = self.augmentation(self.size)
        item["image"] = torch.from_numpy(view.frame(read_frame(record))).permute(2, 0, 1)
        if "annotations" in record:
            item["instances"] = self._instances(record, view)
        if "sem_seg_file_name" in record:
            # Outside the frame there is surely no object, but no semantic class applies.
            outside = 0 if "annotations" in record else IGNORE
            item["sem_seg"] = torch.from_numpy(view.labels(read_label_map(record), outside))
        return item

    def _instances(self, record: Record, view: View) -> Instances:
        objects = record["annotations"]
        classes = torch.tensor([item["category_id"] for item in objects], dtype=torch.int64)
        instances = Instances(self.size, gt_classes=classes)
        if all("segmentation" in item for item in objects):
            masks = np.array(
                [view.mask(rle.decode(item["segmentation"])) for item in objects], bool
            )
            instances.gt_masks = BitMasks(torch.from_numpy(masks.reshape(-1, *self.size)))
            instances.gt_boxes = Boxes(mask_boxes(instances.gt_masks.tensor))
        else:
            corners = view.boxes(box_fractions(record)) * (self.size[::-1] * 2)
            instances.gt_boxes = Boxes(torch.from_numpy(corners))
        return instances[instances.gt_boxes.nonempty()]
