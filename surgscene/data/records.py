"""What all readers share."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..io.images import check_size
from ..structures.dataset import Dataset
from ..structures.tasks import Record

MAX_OBJECTS = 1000
XYWH_ABS = 1  # Detectron2's BoxMode, as a number so that reading labels needs no torch.


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets")).expanduser()


def require(path: Path, name: str) -> Path:
    if not path.exists():
        raise UserError(
            f"Data set {name} needs {path}, which does not exist. Set DETECTRON2_DATASETS to the "
            "folder that holds the data sets; docs/datasets.md shows the layouts."
        )
    return path


def noting_missing(dataset: Dataset, videos: int) -> Dataset:
    """For a public split that has `videos` videos when it is whole."""
    if (missing := videos - len(dataset.videos())) > 0:
        dataset.notes.insert(
            0,
            f"{dataset.name} is incomplete: {missing} of its {videos} videos are missing, so its "
            "scores do not compare with published ones.",
        )
    return dataset


def require_videos(paths: Sequence[Path], name: str) -> None:
    """`paths` has a file or folder for each video of a split."""
    if missing := [path for path in paths if not path.exists()]:
        require(missing[0], f"{name} lacks {len(missing)} of its {len(paths)} videos. It")


def frame_record(path: Path | str, video: object, frame: int, size: Sequence[int]) -> Record:
    check_size(path, int(size[0]), int(size[1]))
    return {
        "file_name": str(path),
        "image_id": f"{video}/{frame}",
        "video": str(video),
        "frame": frame,
        "height": int(size[0]),
        "width": int(size[1]),
    }


def check_count(frame: object, objects: int) -> None:
    if objects > MAX_OBJECTS:
        raise UserError(f"{frame} has more than {MAX_OBJECTS} objects, the limit for one frame.")


def annotation(box: Iterable[float], category: int, **more: Any) -> dict[str, Any]:
    """`box` is x, y, width, height in pixels."""
    return {"bbox": [float(x) for x in box], "bbox_mode": XYWH_ABS, "category_id": category, **more}


def class_index(value: Any, names: Sequence[str], task: str, where: object, first: int = 0) -> int:
    """From a file's id, which counts from `first`."""
    if not 0 <= int(value) - first < len(names):
        last = first + len(names) - 1
        raise UserError(f"{where} has {task} id {value}; the ids run from {first} to {last}.")
    return int(value) - first
