"""Generated scenes and operations, drawn on first use into the cache folder."""

from pathlib import Path
from typing import Any

from ...io.files import cache_folder, folder_made_once, read_json
from ...structures.dataset import Dataset
from ...structures.tasks import IGNORE, Record
from ..coco import read_coco
from ..records import annotation, frame_record
from ..synthetic import operations, scenes

SPLITS = {
    "generated_scenes_train": {"seed": 0, "count": 600},
    "generated_scenes_val": {"seed": 1, "count": 40},
    "generated_operations_train": {"seed": 0, "count": 40},
    "generated_operations_val": {"seed": 1, "count": 8},
}


def read(root: Path, name: str, seed: int, count: int) -> Dataset:
    return (_scenes if "scenes" in name else _operations)(name, seed, count)


def _operations(name: str, seed: int, count: int) -> Dataset:
    folder = folder_made_once(
        cache_folder() / f"{name}_v{operations.VERSION}",
        lambda to: operations.write_operations(to, seed, count),
    )
    records = []
    for entry in read_json(folder / "labels.json"):
        video, second = entry["video"], entry["second"]
        record = frame_record(folder / video / f"{second:06}.png", video, second, operations.SIZE)
        if "objects" in entry:
            record["annotations"] = [
                annotation(o["box"], o["instrument"], actions=[o["action"]])
                for o in entry["objects"]
            ]
        records.append(record | {"phase": entry["phase"], "step": entry["step"]})
    return Dataset(name, records, dict(operations.CLASSES))


def _scenes(name: str, seed: int, count: int) -> Dataset:
    folder = folder_made_once(
        cache_folder() / f"{name}_v{scenes.VERSION}",
        lambda to: scenes.write_scenes(to, seed, count),
    )
    palette = {value: value for value in (*range(len(scenes.CLASSES) + 1), IGNORE)}

    def record_of(image: dict[str, Any]) -> Record:
        path = folder / "frames" / image["file_name"]
        record = frame_record(path, image["video_id"], image["id"], scenes.SIZE)
        return record | {
            "sem_seg_file_name": str(folder / "labels" / path.name),
            "palette": palette,
        }

    dataset = read_coco(folder / "annotations.json", name, record_of)
    dataset.classes["semantic"] = ["background", *scenes.CLASSES]
    return dataset
