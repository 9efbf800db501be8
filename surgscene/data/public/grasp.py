"""GraSP: long-term labels (phase, step) and short-term labels (instruments, actions, masks)."""

from itertools import groupby, pairwise
from pathlib import Path
from statistics import mode
from typing import Any

from ...errors import UserError
from ...io.files import read_json, reading
from ...structures.dataset import Dataset
from ...structures.tasks import Record
from ..coco import read_object
from ..records import frame_record, noting_missing, require

_VIDEOS = {"fold1": 4, "fold2": 4, "train": 8, "test": 5}
SPLITS = {f"grasp_{split}": {"split": split} for split in _VIDEOS}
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
    return noting_missing(dataset, _VIDEOS[split])


def _add_labels(
    path: Path, term: str, records: dict[tuple[str, int], Record], classes: dict[str, list[str]]
) -> None:
    content, indices = read_json(path), {}
    for task in _TASKS[term]:
        # The release has instruments under COCO's own keys; TAPIS renames them like the others.
        key = f"{task}s_categories"
        entries = content["categories" if task == "instrument" and key not in content else key]
        table = sorted(entries, key=lambda category: category["id"])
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
        place = (image["video_name"], int(image["frame_num"]))
        file = path.parent.parent / "frames" / image["file_name"]
        by_id[image["id"]] = records.setdefault(
            place, frame_record(file, *place, (image["height"], image["width"]))
        )
        if term == "short":
            records[place]["annotations"] = []
    for entry in content["annotations"]:
        record = by_id[entry["image_id"]]
        if term == "long":
            record |= {task: index_of(task, entry[f"{task}s"], entry) for task in _TASKS[term]}
        else:
            instrument = entry["instruments" if "instruments" in entry else "category_id"]
            found = read_object(entry, index_of("instrument", instrument, entry), record)
            actions = [
                index_of("action", action, entry) for action in entry["actions"] if action != -1
            ]
            record["annotations"].append(found | {"actions": actions})
