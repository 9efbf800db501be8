"""COCO instance files, as data sets ship them and as CVAT and Label Studio write them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError
from ..io import rle
from ..io.files import read_json, reading
from ..structures.dataset import Dataset
from ..structures.names import tidy
from ..structures.tasks import Record
from .records import annotation, check_count


def read_coco(path: Path, name: str, record_of: Callable[[dict[str, Any]], Record]) -> Dataset:
    """`record_of` makes the record of an entry of "images". Crowd flags are not heeded: CVAT
    sets them on every brush mask.
    """
    content = read_json(path)
    with reading(path, "a COCO file"):
        categories = sorted(content["categories"], key=lambda category: category["id"])
        classes = {category["id"]: index for index, category in enumerate(categories)}
        records: dict[Any, Record] = {
            image["id"]: record_of(image) | {"image_id": image["id"], "annotations": []}
            for image in content["images"]
        }
        names = [tidy(category["name"]) for category in categories]
        if not all(names):
            raise UserError(f"{path} has a category with no name.")
        if len(records) < len(content["images"]):
            raise UserError(f"{path} gives the same id to two images.")
        if min(len(classes), len(set(names))) < len(categories):
            raise UserError(f"{path} gives the same id or name to two categories.")
        for entry in content["annotations"]:
            where = f"Annotation {entry.get('id')} in {path}"
            for key, known in (("image_id", records), ("category_id", classes)):
                if entry[key] not in known:
                    raise UserError(f"{where} has the unknown {key} {entry[key]!r}.")
            record = records[entry["image_id"]]
            check_count(f"{record['file_name']} in {path}", len(record["annotations"]) + 1)
            try:
                record["annotations"].append(
                    read_object(entry, classes[entry["category_id"]], record)
                )
            except ValueError as error:
                frame = Path(record["file_name"]).name
                raise UserError(f"{where}, on {frame}, is broken: {error}.") from error
    return Dataset(name, list(records.values()), {"instances": names}, list(classes))


def read_object(entry: dict[str, Any], category: int, record: Record) -> dict[str, Any]:
    shape = {}
    box = entry.get("bbox")
    if entry.get("segmentation"):
        mask = rle.standardise(entry["segmentation"], record["height"], record["width"])
        shape, box = {"segmentation": mask}, box or rle.bounds(mask)
    if not box or len(box) != 4 or not np.isfinite(np.array(box, float)).all() or min(box[2:]) < 0:
        raise ValueError(f"its box is {box}")
    return annotation(box, category, **shape)
