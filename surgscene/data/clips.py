"""From a keyframe's dataset dict to a video model's input."""

import os
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from string import digits
from typing import Any

import numpy as np
import torch

from ..errors import UserError
from ..io.images import IMAGE_SUFFIXES, read_image, resize_frame
from ..structures.tasks import FRAME_TASKS, Record
from .augmentation import Augmentation, View
from .mapper import IDENTITY_KEYS, box_fractions
from .proposals import ProposalFolder

_KEPT_FRAMES = 2048  # Per process; 300 MB at 224x224.


@lru_cache(maxsize=1024)
def _frames_in(folder: str, prefix: str) -> tuple[list[int], list[str]]:
    """The numbers and names of a video's frames. Strays such as "000030 (1).jpg" are not frames."""
    names = [os.path.splitext(name) for name in os.listdir(folder)] if os.path.isdir(folder) else []
    frames = sorted(
        (int(stem.removeprefix(prefix)), stem + end)
        for stem, end in names
        if stem.rstrip(digits) == prefix != stem and end.lower() in IMAGE_SUFFIXES
    )
    return [number for number, _ in frames], [name for _, name in frames]


def clip_files(record: Record, length: int, lookahead: int = 0) -> list[str]:
    """A missing frame is replaced by the latest before it, or else by the clip's earliest.

    The record's `frames_per_second` says how its frames are numbered, if not by the second.
    """
    folder, keyframe = os.path.split(record["file_name"])
    stem = os.path.splitext(keyframe)[0]
    numbers, names = _frames_in(folder, stem.rstrip(digits))
    if not os.path.exists(record["file_name"]):
        raise UserError(f"{record['file_name']} does not exist.")
    if not stem[-1].isdecimal():
        raise UserError(f"{record['file_name']} must end in its frame's number, to be in a clip.")
    step, own = record.get("frames_per_second", 1), int(stem.removeprefix(stem.rstrip(digits)))
    wanted = [own + step * offset for offset in range(lookahead + 1 - length, lookahead + 1)]
    earliest = bisect_right(numbers, wanted[0] - step)  # Anything older is outside the clip.
    if earliest == len(numbers):
        return [os.path.join(folder, keyframe)] * length
    return [
        os.path.join(folder, names[max(earliest, bisect_right(numbers, n) - 1)]) for n in wanted
    ]


@lru_cache(maxsize=_KEPT_FRAMES)
def _small_frame(path: str, size: tuple[int, int], fast: bool) -> np.ndarray:
    return resize_frame(read_image(path, size if fast else None), size)


class ClipMapper:
    """Gives what `VideoModel` takes. With an augmentation it is for training, and adds labels.

    Args:
        proposals: the folder that `surgscene propose` wrote.
    """

    def __init__(
        self,
        size: Sequence[int],
        length: int = 16,
        lookahead: int = 0,
        proposals: str | None = None,
        augmentation: Augmentation | None = None,
    ) -> None:
        self.size, self.length, self.lookahead = (int(size[0]), int(size[1])), length, lookahead
        self.proposals = ProposalFolder(proposals) if proposals else None
        self.augmentation = augmentation

    def __call__(self, record: Record) -> dict[str, Any]:
        training = self.augmentation is not None
        view = self.augmentation(self.size) if self.augmentation else View(self.size)
        files = clip_files(record, self.length, self.lookahead)
        distinct = list(dict.fromkeys(files))
        frames = np.stack(
            [view.frame(_small_frame(path, self.size, training)) for path in distinct]
        )
        item = {key: record[key] for key in IDENTITY_KEYS}
        item["frames"] = torch.from_numpy(frames).permute(0, 3, 1, 2)
        item["clip"] = torch.tensor([distinct.index(path) for path in files])
        if view.colour is None and np.array_equal(np.abs(view.warp[:, :2]), np.eye(2)):
            # Only a plain or mirrored view ever comes again.
            item["frame_keys"] = [(path, training, view.warp[0, 0] < 0) for path in distinct]
        if self.proposals:
            item["proposals"] = self._proposals(self.proposals, record, view)
        if training:
            item |= {task.name: label for task in FRAME_TASKS for label in task.labels(record)}
            if "annotations" in record:
                item["truth"] = _truth(record, view)
        return item

    def _proposals(
        self, folder: ProposalFolder, record: Record, view: View
    ) -> dict[str, torch.Tensor]:
        if record["frame"] not in folder.read(record["video"]):
            folder.require([record])
        found = dict(folder.read(record["video"])[record["frame"]])
        found["boxes"] = boxes = torch.from_numpy(view.boxes(found["boxes"].numpy())).float()
        kept = (boxes[:, 2:] > boxes[:, :2]).all(1) & (
            ~found.pop("is_truth") | bool(self.augmentation)
        )
        return {name: values[kept] for name, values in found.items()}


def _truth(record: Record, view: View) -> dict[str, Any]:
    objects = record["annotations"]
    return {
        "boxes": torch.from_numpy(view.boxes(box_fractions(record))).float(),
        "instrument": [item["category_id"] for item in objects],
        "actions": [item.get("actions", []) for item in objects],
    }
