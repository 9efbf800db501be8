"""What a data set holds, and what is wrong with it."""

import hashlib
import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from ..errors import UserError, abridge
from ..io.images import read_frame, read_label_map
from ..io.progress import track
from ..structures.dataset import Dataset
from ..structures.tasks import IGNORE, SEMANTIC, Record

_BLANK = 8  # A frame with no pixel brighter than this is black, and all black frames are alike.


@dataclass
class Findings:
    """`counts` is by split; `errors` and `leaks` stop training, and `warnings` do not."""

    counts: dict[str, dict[str, Any]] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # By split, the files that were decoded and are not blank.
    sampled: dict[str, list[str]] = field(default_factory=dict)


def check(splits: dict[str, Dataset], decode_at_most: int | None = None) -> Findings:
    """Past `decode_at_most` frames in a split, only an even sample is decoded."""
    findings = Findings()
    pictures: dict[str, dict[bytes, Record]] = {split: {} for split in splits}
    for split, dataset in splits.items():
        stride = -(-len(dataset.records) // decode_at_most) if decode_at_most else 1
        counts = dataset.label_counts()
        regions = counts.get(SEMANTIC.name, np.zeros(0, int))  # Counted while decoding.
        for index, record in enumerate(track(dataset.records, f"Checking {split}")):
            try:
                if index % stride == 0:
                    pictures[split] |= _decode(record, regions)
                elif not os.path.exists(record["file_name"]):
                    raise UserError(f"{record['file_name']} does not exist.")
            except UserError as error:
                findings.errors.append(str(error))
        findings.sampled[split] = [record["file_name"] for record in pictures[split].values()]
        by_class = {
            kind: dict(zip(names, counts[kind].tolist(), strict=True))
            for kind, names in dataset.classes.items()
        }
        videos = Counter(record["video"] for record in dataset.records)
        findings.counts[split] = {
            "frames": len(dataset.records),
            "videos": dict(videos),
            "classes": by_class,
        }
        for kind, per_class in by_class.items():
            empty = [name for name, count in per_class.items() if not count]
            if empty and (kind != SEMANTIC.name or (stride == 1 and regions.any())):
                findings.warnings.append(
                    f"{split} has no example of these {kind} classes: {abridge(empty, 10)}."
                )
        findings.warnings += _object_warnings(split, dataset)

    for first, second in combinations(splits, 2):
        if shared := sorted(set(splits[first].videos()) & set(splits[second].videos())):
            findings.leaks.append(f"{first} and {second} share videos: {abridge(shared)}.")
        twins = [
            f"{_shown(record)} and {_shown(pictures[second][key])}"
            for key, record in pictures[first].items()
            if key in pictures[second]
        ]
        if twins:
            findings.leaks.append(
                f"{first} and {second} share {len(twins)} identical frames: {abridge(twins, 2)}."
            )
    return findings


def _decode(record: Record, regions: np.ndarray) -> dict[bytes, Record]:
    """Counts the label map's classes, and gives the frame's digest with its record."""
    frame = read_frame(record)
    if "sem_seg_file_name" in record:
        regions += np.bincount(read_label_map(record).ravel(), minlength=IGNORE)[: len(regions)] > 0
    return {hashlib.sha256(frame).digest(): record} if frame.max() > _BLANK else {}


def _shown(record: Record) -> str:
    if record.get("from_video"):  # Its file is in the cache, which the user does not know.
        return f"{record['video']} at {record['frame']} s"
    return record["file_name"]


def _object_warnings(split: str, dataset: Dataset) -> list[str]:
    objects = [
        (record, item) for record in dataset.records for item in record.get("annotations", [])
    ]
    with_masks = any("segmentation" in item for _, item in objects)

    def is_outside(record: Record, box: list[float]) -> bool:
        x, y, width, height = box
        right, bottom = min(x + width, record["width"]), min(y + height, record["height"])
        return right <= max(x, 0) or bottom <= max(y, 0)

    faults = {
        "have no area inside their frame": [
            r for r, item in objects if is_outside(r, item["bbox"])
        ],
        "have a box but no mask, so their frames train no masks, and mask AP leaves out their "
        "class in those frames": [
            r for r, item in objects if with_masks and "segmentation" not in item
        ],
    }
    return [
        f"{len(records)} objects in {split} {fault}: "
        f"{abridge((os.path.basename(r['file_name']) for r in records), 3)}."
        for fault, records in faults.items()
        if records
    ]
