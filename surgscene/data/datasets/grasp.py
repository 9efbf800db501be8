"""GraSP: long-term labels (phase, step) and short-term labels (instruments, actions, masks)."""

from itertools import groupby, pairwise
from pathlib import Path
from statistics import mode
from typing import Any

from ...dataset import Dataset, Record
from ...errors import UserError
from ...files import read_json, reading
from .coco import read_object
from .layout import frame_record, require

SPLITS = {f"grasp_{split}": {"split": split} for split in ("fold1", "fold2", "train", "test")}
_TASKS = {"long": ("phase", "step"), "short": ("instrument", "action")}


def read(root: Path, name: str, split: str) -> Dataset:
    dataset = Dataset(name, [], {})
    records: dict[tuple[str, int], Record] = {}
    for term in _TASKS:
        path = require(root / "grasp" / "annotations" / f"grasp_{term}-term_{split}.json", name)
        with reading(path, "GraSP labels"):
            _add_labels(path, term, records, dataset.classes)
    for _, keys in groupby(sorted(records), key=lambda key: key[0]):
        # Labels come once a second, whether frames are numbered by the second or at a video's rate.
        video = [records[key] for key in keys]
        step = mode([b["frame"] - a["frame"] for a, b in pairwise(video)] or [1])
        dataset.records += [record | {"frames_per_second": step} for record in video]
    return dataset


def _add_labels(
    path: Path, term: str, records: dict[tuple[str, int], Record], classes: dict[str, list[str]]
) -> None:
    content, indices = read_json(path), {}
    for task in _TASKS[term]:
        table = sorted(content[f"{task}s_categories"], key=lambda category: category["id"])
        classes[task] = [category["name"] for category in table]
        indices[task] = {category["id"]: index for index, category in enumerate(table)}

    def index_of(task: str, value: Any, entry: dict[str, Any]) -> int:
        if value not in indices[task]:
            raise UserError(
                f"Annotation {entry.get('id')} in {path} has the unknown {task} id {value}."
            )
        return indices[task][value]

    by_id = {}
    for image in content["images"]:
        key = (image["video_name"], int(image["frame_num"]))
        file = path.parent.parent / "frames" / image["file_name"]
        by_id[image["id"]] = records.setdefault(
            key, frame_record(file, *key, (image["height"], image["width"]))
        )
        if term == "short":
            records[key]["annotations"] = []
    for entry in content["annotations"]:
        record = by_id[entry["image_id"]]
        if term == "long":
            record |= {task: index_of(task, entry[f"{task}s"], entry) for task in _TASKS[term]}
        else:
            found = read_object(entry, index_of("instrument", entry["instruments"], entry), record)
            actions = [
                index_of("action", action, entry) for action in entry["actions"] if action != -1
            ]
            record["annotations"].append(found | {"actions": actions})
