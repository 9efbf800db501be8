"""CholecT50: phase for every labelled second; in the challenge release also boxes with verbs."""

import os
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...io.files import read_json, reading
from ...io.images import IMAGE_SUFFIXES, image_size
from ...structures.dataset import Dataset
from ...structures.tasks import Record
from ..records import annotation, class_index, frame_record, noting_missing, require, require_videos

CLASSES = {
    "phase": [
        "preparation",
        "carlot-triangle-dissection",
        "clipping-and-cutting",
        "gallbladder-dissection",
        "gallbladder-packaging",
        "cleaning-and-coagulation",
        "gallbladder-extraction",
    ],
    "instrument": ["grasper", "bipolar", "hook", "scissors", "clipper", "irrigator"],
    "action": [
        "grasp",
        "retract",
        "dissect",
        "coagulate",
        "clip",
        "cut",
        "aspirate",
        "irrigate",
        "pack",
        "null_verb",
    ],
}
SPLITS = {f"cholect50_{split}": {"split": split} for split in ("train", "val", "test")}
# Nwoye and Padoy (2022); all other videos train. The five-video challenge release has no split.
_HELD_OUT = {"val": {8, 12, 29, 50, 78}, "test": {6, 10, 14, 32, 42, 51, 73, 74, 80, 111}}
_CHALLENGE_VIDEOS = {68, 70, 73, 74, 75}
_CHALLENGE_HELD_OUT = {"val": {73}}


def read(root: Path, name: str, split: str) -> Dataset:
    folder = require(root / "cholect50" / "labels", name)
    files = {
        int(path.stem[3:]): path
        for path in sorted(folder.glob("VID*.json"))
        if path.stem[3:].isdecimal()
    }
    held_out = _CHALLENGE_HELD_OUT if files.keys() <= _CHALLENGE_VIDEOS else _HELD_OUT
    wanted = (
        files.keys() - set().union(*held_out.values())
        if split == "train"
        else held_out.get(split, set())
    )
    if not wanted:
        raise UserError(f"{folder} has no video of {name}.")
    paths = [files.get(number, folder / f"VID{number:02}.json") for number in sorted(wanted)]
    require_videos(paths, name)
    require_videos([folder.parent / "videos" / path.stem for path in paths], name)
    records = [record for path in paths for record in _read_video(path)]
    boxed = any(record.get("annotations") for record in records)
    for record in [] if boxed else records:
        record.pop("annotations", None)
    dataset = Dataset(name, records, dict(CLASSES) if boxed else {"phase": CLASSES["phase"]})
    training_videos = 35 if held_out is _HELD_OUT else len(_CHALLENGE_VIDEOS) - 1
    return noting_missing(dataset, training_videos) if split == "train" else dataset


def _read_video(path: Path) -> list[Record]:
    folder = path.parent.parent / "videos" / path.stem
    frames = {
        os.path.splitext(n)[0]: n for n in os.listdir(folder) if Path(n).suffix in IMAGE_SUFFIXES
    }
    size = image_size(folder / min(frames.values(), default="000000.png"))
    records = []
    with reading(path, "CholecT50 labels"):
        for second, rows in sorted((int(k), v) for k, v in read_json(path)["annotations"].items()):
            record = frame_record(
                folder / frames.get(f"{second:06}", f"{second:06}.png"), path.stem, second, size
            )
            where = f"{path}, at second {second},"
            if phases := [row[14] for row in rows if row[14] != -1]:
                record["phase"] = class_index(phases[0], CLASSES["phase"], "phase", where)
            present = [row for row in rows if row[1] != -1]
            if all(row[5] > 0 and row[6] > 0 for row in present):  # Else some box is not labelled.
                record["annotations"] = _instruments(present, size, where)
            records.append(record)
    return records


def _instruments(rows: list[list[Any]], size: tuple[int, int], where: str) -> list[Record]:
    """Rows with the same box are one instrument doing several things."""
    found: dict[tuple[float, ...], Record] = {}
    for row in rows:
        box = tuple(value * side for value, side in zip(row[3:7], size[::-1] * 2, strict=True))
        instrument = class_index(row[1], CLASSES["instrument"], "instrument", where)
        actions = found.setdefault(box, annotation(box, instrument, actions=[]))["actions"]
        if (
            row[7] != -1
            and (verb := class_index(row[7], CLASSES["action"], "verb", where)) not in actions
        ):
            actions.append(verb)
    return list(found.values())
