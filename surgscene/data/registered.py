"""Both directions between our readers and Detectron2's catalogs. Importing this registers ours."""

from collections import Counter
from functools import partial
from os.path import commonpath
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..errors import abridge
from ..io.files import reading
from ..io.images import image_size, trailing_number
from ..structures.dataset import Dataset
from ..structures.tasks import (
    ACTION,
    IGNORE,
    INSTANCES,
    INSTRUMENT,
    SEMANTIC,
    TASKS,
    Classes,
    Record,
)
from .coco import read_object
from .own.splits import tells_a_video
from .public import READERS, endoscapes
from .records import datasets_root, frame_record

_METADATA_KEYS = {task: f"{task}_classes" for task in TASKS}
_METADATA_KEYS |= {INSTANCES.name: "thing_classes", SEMANTIC.name: "stuff_classes"}


def _records(name: str) -> list[Record]:
    dataset = READERS[name](datasets_root())
    _describe(name, dataset.classes, dataset.category_ids)
    for record in dataset.records:
        for annotation in record.get("annotations", []):
            annotation["bbox_mode"] = BoxMode(annotation["bbox_mode"])
    return dataset.records


def _describe(name: str, classes: Classes, ids: list[int]) -> None:
    metadata = MetadataCatalog.get(name)
    metadata.set(**{_METADATA_KEYS[task]: names for task, names in classes.items()})
    if things := classes.get(INSTANCES.name, classes.get(INSTRUMENT.name)):
        id_map = {id_: index for index, id_ in enumerate(ids or range(1, len(things) + 1))}
        metadata.set(thing_classes=things, thing_dataset_id_to_contiguous_id=id_map)
    if SEMANTIC.name in classes:
        metadata.set(ignore_label=IGNORE)


def registered_names() -> list[str]:
    return DatasetCatalog.list()


def from_catalog(name: str) -> Dataset:
    """A data set that the user registered with Detectron2."""
    entries, metadata = DatasetCatalog.get(name), MetadataCatalog.get(name)
    classes = {
        task: list(names) for task, key in _METADATA_KEYS.items() if (names := metadata.get(key))
    }
    if ACTION.name in classes and INSTANCES.name in classes:  # Then its things are instruments.
        classes.setdefault(INSTRUMENT.name, classes[INSTANCES.name])
    palette = {index: index for index in range(len(classes.get(SEMANTIC.name, [])))}
    palette[metadata.get("ignore_label", IGNORE)] = IGNORE
    records = []
    unnamed = [e for e in entries if e.get("video", e.get("video_id")) is None]
    folders = _videos_by_folder({Path(e["file_name"]).parent for e in unnamed}, name)
    for number, entry in enumerate(entries, 1):
        path = Path(entry["file_name"])
        size = (entry["height"], entry["width"]) if "height" in entry else image_size(path)
        video = entry.get("video", entry.get("video_id"))
        record = frame_record(
            path, folders[path.parent] if video is None else video, trailing_number(path) or 0, size
        )
        record |= {"palette": palette, "image_id": number}
        record |= {k: v for k, v in entry.items() if k not in ("video", "file_name")}
        with reading(f"The entry for {path} in {name}", "a dataset dict"):
            if "annotations" in entry:
                record["annotations"] = [_object(item, record) for item in entry["annotations"]]
            _check_labels(record, classes)
        records.append(record)
    id_map = metadata.get("thing_dataset_id_to_contiguous_id", {})
    dataset = Dataset(name, records, classes, sorted(id_map, key=id_map.get))
    if folders:
        dataset.notes.append(
            f"The dicts of {name} have no video_id, so their folders stand for their videos: "
            f"{abridge(sorted(set(folders.values())))}. Leaks and intervals go by these."
        )
    return dataset


def _videos_by_folder(folders: set[Path], dataset: str) -> dict[Path, str]:
    """A folder's name, with more of its path where that repeats.

    One such as train/images tells of no video, and takes the data set's name.
    """
    if not folders:
        return {}
    root = Path(commonpath([folder.absolute() for folder in folders]))
    telling = {
        folder: [p for p in folder.absolute().relative_to(root).parts if tells_a_video(p)]
        or [root.name if tells_a_video(root.name) else dataset]
        for folder in folders
    }
    uses = Counter(parts[-1] for parts in telling.values())
    return {
        folder: parts[-1]
        if uses[parts[-1]] == 1
        else folder.absolute().relative_to(root.parent).as_posix()
        for folder, parts in telling.items()
    }


def _object(item: dict[str, Any], record: Record) -> dict[str, Any]:
    box = list(BoxMode.convert(item["bbox"], item["bbox_mode"], BoxMode.XYWH_ABS))
    actions = {"actions": list(item["actions"])} if "actions" in item else {}
    return read_object(item | {"bbox": box}, item["category_id"], record) | actions


def _check_labels(record: Record, classes: Classes) -> None:
    for task, names in classes.items():
        if wrong := [n for n in TASKS[task].labels(record) if n not in range(len(names))]:
            raise ValueError(
                f"its {task} label {wrong[0]!r} is no index into {_METADATA_KEYS[task]}"
            )


for _name in READERS:
    if _name not in DatasetCatalog:
        DatasetCatalog.register(_name, partial(_records, _name))
for _name in endoscapes.SPLITS:
    _describe(_name, {"instances": endoscapes.CLASSES}, [])
