"""Endoscapes2023: Seg50 (masks) and BBox201 (boxes)."""

from pathlib import Path
from typing import Any

from ...errors import UserError
from ...structures.dataset import Dataset
from ...structures.tasks import IGNORE, Record
from ..coco import read_coco
from ..records import frame_record, noting_missing, require

CLASSES = ["cystic_plate", "calot_triangle", "cystic_artery", "cystic_duct", "gallbladder", "tool"]
SEMANTIC_CLASSES = ["background", *CLASSES]
SPLITS = {
    f"endoscapes_{kind}_{split}": {"split": split, "masks": kind == "seg"}
    for kind in ("seg", "bbox")
    for split in ("train", "val", "test")
}
_VIDEOS = {True: {"train": 30, "val": 10, "test": 10}, False: {"train": 120, "val": 41, "test": 40}}
_PALETTE = {value: value for value in (*range(len(SEMANTIC_CLASSES)), IGNORE)}
_STRAY_VALUES = {"153_32700": {7: IGNORE}}  # A fault in the release.


def read(root: Path, name: str, split: str, masks: bool) -> Dataset:
    root = root / "endoscapes"
    folder = root / (f"{split}_seg" if masks else split)

    def record_of(image: dict[str, Any]) -> Record:
        # The *_seg folders hold links, which some systems unzip as text; prefer the real frames.
        path = root / split / image["file_name"]
        path = path if path.exists() else folder / image["file_name"]
        video, frame = path.stem.split("_")
        record = frame_record(path, video, int(frame), (image["height"], image["width"]))
        labels = root / "semseg" / f"{path.stem}.png"
        if masks and labels.exists():
            palette = _PALETTE | _STRAY_VALUES.get(path.stem, {})
            record |= {"sem_seg_file_name": str(labels), "palette": palette}
        return record

    path = require(folder / "annotation_coco.json", name)
    dataset = noting_missing(read_coco(path, name, record_of), _VIDEOS[masks][split])
    if dataset.classes["instances"] != CLASSES:
        raise UserError(f"{path} has the classes {dataset.classes['instances']}, not {CLASSES}.")
    if masks:
        dataset.classes["semantic"] = SEMANTIC_CLASSES
        return dataset
    for record in dataset.records:  # BBox201 has masks on some frames only.
        for annotation in record["annotations"]:
            annotation.pop("segmentation", None)
    return dataset
