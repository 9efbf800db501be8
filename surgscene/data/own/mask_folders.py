"""Frames and label images whose names differ by a folder or a suffix."""

import re
from pathlib import Path

import numpy as np

from ...errors import UserError, abridge
from ...io.files import reading
from ...io.images import (
    IMAGE_SUFFIXES,
    describe_code,
    image_size,
    label_code,
    list_files,
    read_label_values,
)
from ...io.progress import track
from ...structures.dataset import Dataset
from ...structures.names import distinct_names, positions
from ...structures.tasks import IGNORE
from ..tables import read_table
from .splits import name_videos, named_split, own_record

_MASK_WORD = r"(?:(?:mask|label|annotation|seg|segmentation(?:class)?|ground_?truth)s?|semseg|gt)"
_FRAME_WORD = r"(?:images?|imgs?|frames?|left_frames|jpegimages|rgb|raw)"
CLASS_TABLE = "classes.csv"
MAX_CLASSES = 64  # More values than this mean smoothed edges or lossy files, not classes.


def _is_mask(path: Path) -> bool:
    in_folder = any(
        re.fullmatch(rf"(?i)(.*[_ -])?{_MASK_WORD}([_ -].*)?", part) for part in path.parent.parts
    )
    return in_folder or bool(re.search(rf"(?i)[_. -]{_MASK_WORD}$", path.stem))


def _key(path: Path) -> tuple[str, ...]:
    """What a frame's path and its mask's have in common."""
    words = rf"(?i)(^|[_. -])({_MASK_WORD}|{_FRAME_WORD})(?=$|[_. -]\D)"
    parts = (
        re.sub(words, "", part).strip("_. -").casefold() for part in path.with_suffix("").parts
    )
    return tuple(part for part in parts if part)


def find(folder: Path) -> list[Path]:
    return [
        path for path in list_files(folder, IMAGE_SUFFIXES) if _is_mask(path.relative_to(folder))
    ]


def read(folder: Path, files: list[Path]) -> Dataset:
    frames: dict[tuple[str, ...], Path] = {}
    for path in sorted(set(list_files(folder, IMAGE_SUFFIXES)) - set(files)):
        if (other := frames.setdefault(_key(path.relative_to(folder)), path)) != path:
            raise UserError(f"{other} and {path} would share one mask.")
    pairs: dict[Path, Path] = {}
    for mask in files:
        frame = _frame_of(_key(mask.relative_to(folder)), frames)
        if frame is None:
            raise UserError(f"The mask {mask} has no frame with a matching name.")
        if pairs.setdefault(frame, mask) != mask:
            raise UserError(f"{frame} has two masks: {pairs[frame]} and {mask}.")

    dataset = Dataset(folder.name, [], {})
    dataset.classes["semantic"], palette = (
        _named_classes(folder / CLASS_TABLE)
        if (folder / CLASS_TABLE).exists()
        else _found_classes(files, dataset.notes)
    )
    for frame, mask in pairs.items():
        record = own_record(frame, image_size(mask), named_split(frame.parent.relative_to(folder)))
        dataset.records.append(record | {"sem_seg_file_name": str(mask), "palette": palette})
    if unlabelled := sorted(set(frames.values()) - set(pairs)):
        dataset.notes.append(
            f"{len(unlabelled)} frames have no mask and are left out: "
            f"{abridge((p.name for p in unlabelled), 3)}."
        )
    name_videos(dataset, folder)
    return dataset


def _frame_of(key: tuple[str, ...], frames: dict[tuple[str, ...], Path]) -> Path | None:
    """Drops the mask's suffixes one at a time, but never a number: frame_1_2 is not frame_1."""
    *folders, stem = key
    while (*folders, stem) not in frames:
        shorter = re.sub(r"[_. -]?[^\W\d_]+$", "", stem)
        if shorter in ("", stem):
            return None
        stem = shorter
    return frames[(*folders, stem)]


def _found_classes(masks: list[Path], notes: list[str]) -> tuple[list[str], dict[int, int]]:
    codes: set[int] = set()
    for path in track(masks, "Reading masks"):
        if path.suffix.lower() in (".jpg", ".jpeg"):
            raise UserError(f"{path} is a JPEG, which blurs label values. Export the masks as PNG.")
        values = read_label_values(path).ravel()
        codes.update(np.unique(values[np.r_[True, values[1:] != values[:-1]]]).tolist())
        if len(codes) > MAX_CLASSES:
            raise UserError(
                f"With {path} the masks have {len(codes)} different values. Were they resized "
                f"smoothly? If these are classes, name them in {CLASS_TABLE}."
            )
    # Beside small class ids, 255 is the customary "ignore"; beside only 0 it is the object.
    are_ids = 0 < max(codes - {IGNORE}, default=0) < MAX_CLASSES
    ignored = codes & {IGNORE} if are_ids else set()
    ordered = sorted(codes - ignored)
    names = ["background" if code == 0 else f"value {describe_code(code)}" for code in ordered]
    notes.append(
        f"Classes, from the masks' values: {', '.join(names)}{'; 255 is ignored' * len(ignored)}. "
        f"To name them, add {CLASS_TABLE} with the columns value and name."
    )
    palette = {code: index for index, code in enumerate(ordered)}
    return names, palette | dict.fromkeys(ignored, IGNORE)


def _named_classes(path: Path) -> tuple[list[str], dict[int, int]]:
    """A value is a grey level, #rrggbb or "r g b". The name "ignore" marks unlabelled pixels."""
    named: dict[int, str] = {}
    for line, row in read_table(path, ["value", "name"]):
        with reading(f"Line {line} of {path}", "a value and a name"):
            text = row["value"]
            numbers = (
                list(bytes.fromhex(text[1:]))
                if text.startswith("#")
                else [
                    int(n) for n in re.split(r"[\s,;]+", re.sub(r"\.0+$", "", text).strip("()[]"))
                ]
            )
            code = numbers[0] if len(numbers) == 1 else label_code(numbers)
            if not row["name"] or named.setdefault(code, row["name"]) != row["name"]:
                raise ValueError(f"the value {text} needs exactly one name")
    spellings = distinct_names(named[code] for code in sorted(named))
    names = [name for key, name in spellings.items() if key != "ignore"]
    names.sort(key=lambda name: name.casefold() != "background")
    if not 0 < len(names) < IGNORE:
        raise UserError(f"{path} names {len(names)} classes; there must be from 1 to {IGNORE - 1}.")
    indices = zip(named, positions(named.values(), names), strict=True)
    return names, {code: IGNORE if index is None else index for code, index in indices}
