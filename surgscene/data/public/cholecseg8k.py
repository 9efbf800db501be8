"""CholecSeg8k, from its watershed masks."""

from pathlib import Path

from ...errors import UserError
from ...io.images import image_size, natural_order, trailing_number
from ...structures.dataset import Dataset
from ...structures.tasks import IGNORE
from ..records import frame_record, noting_missing, require

_GREYS = {
    "background": 50,
    "abdominal_wall": 11,
    "liver": 21,
    "gastrointestinal_tract": 13,
    "fat": 12,
    "grasper": 31,
    "connective_tissue": 23,
    "blood": 24,
    "cystic_duct": 25,
    "l_hook": 32,
    "gallbladder": 22,
    "hepatic_vein": 33,
    "liver_ligament": 5,
}
CLASSES = list(_GREYS)
SPLITS = {f"cholecseg8k_{split}": {"split": split} for split in ("train", "val", "test")}
_HELD_OUT = {17: "val", 52: "val", 1: "test", 12: "test"}  # Ours: the release has no split.
_VIDEOS = {"train": 13, "val": 2, "test": 2}
_UNLABELLED = {255: IGNORE, 0: IGNORE}  # Borders, and a value that some masks are reported to hold.


def read(root: Path, name: str, split: str) -> Dataset:
    root = require(root / "cholecseg8k", name)
    palette = {grey: index for index, grey in enumerate(_GREYS.values())} | _UNLABELLED
    records = []
    for path in sorted(root.glob("video*/video*/frame_*_endo.png"), key=natural_order):
        video = path.parent.parent.name
        if _HELD_OUT.get(trailing_number(video) or 0, "train") == split:
            labels = require(path.with_name(f"{path.stem}_watershed_mask.png"), name)
            record = frame_record(path, video, trailing_number(path) or 0, image_size(path))
            records.append(record | {"sem_seg_file_name": str(labels), "palette": palette})
    if not records:
        raise UserError(f"{root} has no video of {name}.")
    return noting_missing(Dataset(name, records, {"semantic": CLASSES}), _VIDEOS[split])
