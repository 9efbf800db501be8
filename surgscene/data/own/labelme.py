"""LabelMe files, beside their frames or apart from them."""

import base64
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...io import rle
from ...io.files import read_json, reading
from ...io.images import check_size, image_size, list_files
from ...structures.dataset import Dataset
from ...structures.names import class_key, distinct_names, name_key
from ..records import annotation, check_count
from .coco import FrameFinder, json_files_with
from .splits import name_videos, named_split, own_record

_NO_AREA = ("point", "points", "line", "linestrip")


def find(folder: Path) -> list[Path]:
    return json_files_with(folder, "shapes")


def read(folder: Path, files: list[Path]) -> Dataset:
    finder, frames, skipped = FrameFinder(folder), [], 0
    labels: list[str] = []
    listed = set(files)
    stems = {path.stem for paths in finder.by_name.values() for path in paths}
    # A file named after a frame is its labels, even if a failed save left it empty.
    for path in (p for p in list_files(folder, {".json"}) if p.stem in stems or p in listed):
        content = read_json(path)
        with reading(path, "a LabelMe file"):
            frame = finder(content["imagePath"], path)
            size = (
                (content["imageHeight"], content["imageWidth"])
                if content.get("imageHeight")
                else image_size(frame)
            )
            check_size(path, *size)
            check_count(path, len(content["shapes"]))
            objects = defaultdict(list)  # Shapes with one label and one group_id are one instance.
            for index, shape in enumerate(content["shapes"]):
                if shape.get("shape_type") in _NO_AREA:
                    skipped += 1
                    continue
                labels.append(shape["label"])
                group = ("alone", index) if shape.get("group_id") is None else shape["group_id"]
                objects[class_key(shape["label"]), group].append(shape)
            masks = [
                (label, rle.encode(np.any([_fill(s, size) for s in shapes], 0)))
                for (label, _), shapes in objects.items()
            ]
        frames.append(
            (own_record(frame, size, named_split(path.parent.relative_to(folder))), masks)
        )

    spellings = distinct_names(labels)
    names = sorted(spellings, key=lambda key: name_key(spellings[key]))
    dataset = Dataset(folder.name, [], {"instances": [spellings[name] for name in names]})
    for record, masks in frames:
        objects_ = [
            annotation(rle.bounds(mask), names.index(label), segmentation=mask)
            for label, mask in masks
        ]
        dataset.records.append(record | {"annotations": objects_})
    if skipped:
        dataset.notes.append(f"{skipped} points and lines have no area and are left out.")
    name_videos(dataset, folder)
    return dataset


def _fill(shape: dict[str, Any], size: tuple[int, int]) -> np.ndarray:
    points, kind = np.array(shape["points"], float), shape.get("shape_type") or "polygon"
    if kind == "mask":  # A base64 PNG of the rectangle between the two points.
        canvas, (x, y) = Image.new("L", size[::-1]), points.min(0).astype(int).tolist()
        canvas.paste(Image.open(io.BytesIO(base64.b64decode(shape["mask"]))).convert("L"), (x, y))
        return np.asarray(canvas) > 0
    if kind == "rectangle":
        (x0, y0), (x1, y1) = points.min(0), points.max(0)
        points = np.array([[x0, y0], [x1, y0], [x1, y1], [x0, y1]])
    elif kind == "circle":
        turn = np.linspace(0, 2 * np.pi, 128)
        points = points[0] + np.linalg.norm(points[1] - points[0]) * np.column_stack(
            [np.cos(turn), np.sin(turn)]
        )
    elif kind not in ("polygon", "oriented_rectangle"):
        raise ValueError(f"it has a shape of the unknown type {kind!r}")
    return rle.decode(rle.standardise([points.ravel().tolist()], *size))
