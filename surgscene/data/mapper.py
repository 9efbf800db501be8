"""From a dataset dict to a still-image model's input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances

from ..io import rle
from ..io.images import read_frame, read_label_map
from ..ops.masks import mask_boxes
from ..structures.tasks import IGNORE, Record
from .augmentation import Augmentation, View
from .inputs import frame_input
from .pasting import Pasting, paste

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

    def __init__(
        self,
        size: Sequence[int],
        augmentation: Augmentation | None = None,
        pasting: Pasting | None = None,
    ) -> None:
        self.size = (int(size[0]), int(size[1]))
        self.augmentation, self.pasting = augmentation, pasting

    def __call__(self, record: Record) -> dict[str, Any]:
        item = {key: record[key] for key in IDENTITY_KEYS}
        if self.augmentation is None:
            return item | frame_input(read_frame(record), self.size)
        view = self.augmentation(self.size)
        frame = view.frame(read_frame(record))
        if "annotations" in record:
            frame, item["instances"] = self._instances(record, frame, view, self.augmentation)
        if "sem_seg_file_name" in record:
            # Outside the frame there is surely no object, but no semantic class applies.
            outside = 0 if "annotations" in record else IGNORE
            item["sem_seg"] = torch.from_numpy(view.labels(read_label_map(record), outside))
        return item | {"image": torch.from_numpy(frame).permute(2, 0, 1)}

    def _instances(
        self, record: Record, frame: np.ndarray, view: View, augmentation: Augmentation
    ) -> tuple[np.ndarray, Instances]:
        objects, instances = record["annotations"], Instances(self.size)
        if all("segmentation" in item for item in objects):
            masks = _masks(record, view)
            if donor := self.pasting and self.pasting.choose():
                other = replace(augmentation(self.size), colour=view.colour)
                frame, masks = paste(
                    frame, masks, other.frame(read_frame(donor)), _masks(donor, other)
                )
                objects = objects + donor["annotations"]
            instances.gt_masks = BitMasks(torch.from_numpy(masks))
            instances.gt_boxes = Boxes(mask_boxes(instances.gt_masks.tensor))
        else:
            corners = view.boxes(box_fractions(record)) * (self.size[::-1] * 2)
            instances.gt_boxes = Boxes(torch.from_numpy(corners))
        instances.gt_classes = torch.tensor([o["category_id"] for o in objects], dtype=torch.int64)
        return frame, instances[instances.gt_boxes.nonempty()]


def _masks(record: Record, view: View) -> np.ndarray:
    masks = [view.mask(rle.decode(item["segmentation"])) for item in record["annotations"]]
    return np.array(masks, bool).reshape(-1, *view.size)
