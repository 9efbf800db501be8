"""Both directions between our readers and Detectron2's catalogs. Importing this registers ours."""

from functools import partial
from pathlib import Path
from typing import Any

from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode

from ..dataset import IGNORE, Dataset, Record
from ..files import reading
from ..images import image_size, trailing_number
from .datasets import READERS, endoscapes, load_dataset
from .datasets.coco import read_object
from .datasets.layout import frame_record


def _records(name: str) -> list[Record]:
    dataset = load_dataset(name)
    _describe(name, dataset.classes, dataset.category_ids)
    for record in dataset.records:
        for annotation in record.get("annotations", []):
            annotation["bbox_mode"] = BoxMode(annotation["bbox_mode"])
    return dataset.records


def _describe(name: str, classes: dict[str, list[str]], ids: list[int]) -> None:
    metadata = MetadataCatalog.get(name)
    if things := classes.get("instances", classes.get("instrument")):
        id_map = {id_: index for index, id_ in enumerate(ids or range(1, len(things) + 1))}
        metadata.set(thing_classes=things, thing_dataset_id_to_contiguous_id=id_map)
    if "semantic" in classes:
        metadata.set(stuff_classes=classes["semantic"], ignore_label=IGNORE)


def registered_names() -> list[str]:
    return DatasetCatalog.list()


def from_catalog(name: str) -> Dataset:
    """A data set that the user registered with Detectron2."""
    entries, metadata = DatasetCatalog.get(name), MetadataCatalog.get(name)
    kinds = {"instances": metadata.get("thing_classes"), "semantic": metadata.get("stuff_classes")}
    classes = {kind: list(names) for kind, names in kinds.items() if names}
    palette = {index: index for index in range(len(classes.get("semantic", [])))}
    palette[metadata.get("ignore_label", IGNORE)] = IGNORE
    records = []
    for entry in entries:
        path = Path(entry["file_name"])
        size = (entry["height"], entry["width"]) if "height" in entry else image_size(path)
        record = frame_record(path, path.parent.name, trailing_number(path) or 0, size)
        record |= {"palette": palette} | entry
        with reading(f"The entry for {path} in {name}", "a dataset dict"):
            if "annotations" in entry:
                record["annotations"] = [_object(item, record) for item in entry["annotations"]]
        records.append(record)
    id_map = metadata.get("thing_dataset_id_to_contiguous_id", {})
    return Dataset(name, records, classes, sorted(id_map, key=id_map.get))


def _object(item: dict[str, Any], record: Record) -> dict[str, Any]:
    box = list(BoxMode.convert(item["bbox"], item["bbox_mode"], BoxMode.XYWH_ABS))
    return read_object(item | {"bbox": box}, item["category_id"], record)


for _name in READERS:
    if _name not in DatasetCatalog:
        DatasetCatalog.register(_name, partial(_records, _name))
for _name in endoscapes.SPLITS:
    _describe(_name, {"instances": endoscapes.CLASSES}, [])
