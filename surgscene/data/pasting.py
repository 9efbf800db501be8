"""Pasting objects from other frames (Ghiasi et al., 2021), such as tools over anatomy."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..structures.dataset import Dataset
from ..structures.names import positions
from ..structures.tasks import Record


class Pasting:
    """With `chance`, a sample also gets the objects of `classes` from one other frame.

    Classes that the data set lacks are passed over, so a recipe also runs on other data.
    """

    def __init__(self, dataset: Dataset, classes: Sequence[str], chance: float = 0.5) -> None:
        pasted = positions(classes, dataset.classes.get("instances", []))
        self.chance, self.donors = chance, []
        for record in dataset.records:
            objects = record.get("annotations", [])
            objects = [o for o in objects if "segmentation" in o and o["category_id"] in pasted]
            self.donors += [record | {"annotations": objects}] if objects else []

    def choose(self) -> Record | None:
        if not self.donors or np.random.uniform() >= self.chance:
            return None
        return self.donors[np.random.randint(len(self.donors))]


def paste(
    frame: np.ndarray, masks: np.ndarray, donor: np.ndarray, donated: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Frames are uint8 [H, W, 3] and masks bool [N, H, W]. The donated masks come last."""
    cover = donated.any(0)
    opacity = cv2.blur(cover.astype(np.float32), (3, 3))  # A hard edge would give it away.
    blended = cv2.blendLinear(donor, frame, opacity, 1 - opacity)
    return blended, np.concatenate([masks & ~cover, donated])
