"""Finding each labelled frame's prediction, and refusing predictions that do not fit."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os.path import basename
from pathlib import Path
from typing import Any

from .. import rle
from ..dataset import Dataset, Record
from ..errors import UserError, abridge
from ..files import read_json, reading
from ..names import positions
from ..predictions import LINES_FILE, Line, read_lines


def frame_name(record: Record) -> str:
    return f"{record['video']} frame {record['frame']} ({basename(record['file_name'])})"


def load_lines(path: Path, dataset: Dataset) -> list[Line]:
    """From a predictions file, its folder, or a standard COCO results file."""
    path = path / LINES_FILE if path.is_dir() else path
    with reading(path, "predictions"), open(path, encoding="utf-8-sig") as file:
        is_list = file.read(256).lstrip().startswith("[")
    if not is_list:
        return list(read_lines(path))
    names = dataset.classes_for("instances")
    labels = dict(zip(dataset.category_ids or range(1, len(names) + 1), names, strict=True))
    if len({record["image_id"] for record in dataset.records}) < len(dataset.records):
        raise UserError(f"{dataset.name} repeats image ids, so {path} cannot name its frames.")
    lines = {
        r["image_id"]: {
            "image_id": r["image_id"],
            "video": r["video"],
            "frame": r["frame"],
            "file": basename(r["file_name"]),
            "instances": [],
        }
        for r in dataset.records
    }
    with reading(path, "COCO results"):
        for result in read_json(path):
            for key, known in (("image_id", lines), ("category_id", labels)):
                if result[key] not in known:
                    raise UserError(
                        f"{path} has {key} {result[key]!r}, which {dataset.name} lacks."
                    )
            found = {"label": labels[result["category_id"]], "score": result["score"]}
            if "segmentation" in result:
                found["mask"] = result["segmentation"]
            box = result.get("bbox") or rle.bounds(
                rle.standardise(found["mask"], *found["mask"]["size"])
            )
            lines[result["image_id"]]["instances"].append(found | {"box": rle.corners(box)})
    return list(lines.values())


def pair(records: Sequence[Record], lines: Iterable[Line]) -> list[Line]:
    """By `image_id`, which `evaluate` writes. Lines with none go by video and frame number; else,
    for frames cut from a video, by time; else by file name.
    """
    by_id, by_frame, by_file = defaultdict(list), defaultdict(list), defaultdict(list)
    by_second: dict[tuple[str, int], Line] = {}
    for line in lines:
        by_frame[str(line.get("video")), line.get("frame")].append(line)
        by_file[line.get("file")].append(line)
        if "image_id" in line:  # With the rest, since two label files may both count from 1.
            by_id[str(line["image_id"]), str(line.get("video")), line.get("file")].append(line)
        if "time" in line:  # The first frame at or after each whole second stands for it.
            by_second.setdefault((str(line.get("video")), math.floor(line["time"] + 1e-3)), line)
    names: dict[str, int] = defaultdict(int)
    for record in records:
        names[basename(record["file_name"])] += 1

    def candidates(record: Record) -> list[Line]:
        key, name = (record["video"], record["frame"]), basename(record["file_name"])
        if exact := by_id.get((str(record["image_id"]), record["video"], name)):
            return exact
        if record.get("from_video") and key in by_second:
            return [by_second[key]]
        found = by_frame.get(key, [])
        if len(found) == 1 and found[0].get("file", name) == name:
            return found
        named = by_file.get(name, [])
        if len(named) > 1 or names[name] > 1:  # Then the folders must agree too.
            path = f"/{Path(record['file_name']).parent.as_posix()}/"
            named = [n for n in named if f"/{n.get('video')}/" in path or n.get("video") == key[0]]
        return named or found

    found = [candidates(record) for record in records]
    for fault, wrong in (
        ("no prediction", lambda n: n == 0),
        ("several predictions", lambda n: n > 1),
    ):
        if frames := [r for r, lines in zip(records, found, strict=True) if wrong(len(lines))]:
            shown = abridge(map(frame_name, frames), 3)
            raise UserError(f"{len(frames)} labelled frames have {fault}: {shown}.")
    return [lines[0] for lines in found]


def check_instances(record: Record, line: Line, names: Sequence[str], needs: Sequence[str]) -> None:
    """Each instance has a sound box, the keys in `needs`, a known label and a fitting mask.

    Labels and masks are brought into the form that the metrics take.
    """
    size = (record["height"], record["width"])
    with reading(f"The prediction for {frame_name(record)}", "a prediction"):
        if (line.get("height", size[0]), line.get("width", size[1])) != size:
            raise ValueError(f"it is for {line['width']}x{line['height']}, not {size[1]}x{size[0]}")
        for found in line["instances"]:
            values: dict[str, Any] = {key: found[key] for key in ("box", *needs)}
            numbers = [*values["box"], values.get("score", 0)]
            if len(numbers) != 5 or not all(map(math.isfinite, numbers)):
                raise ValueError(f"a box and its score are {numbers}")
            if "label" in values and values["label"] not in names:
                (index,) = positions([values["label"]], names)
                if index is None:
                    raise ValueError(
                        f"the label {found['label']!r} is not among {abridge(names, 20)}"
                    )
                found["label"] = names[index]
            if "mask" in values:
                found["mask"] = rle.standardise(values["mask"], *size)
