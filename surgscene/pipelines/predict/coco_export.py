"""Predictions as a COCO data set that CVAT imports, to be corrected and trained on."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ...io import rle
from ...io.files import atomic_write
from ...io.predictions_file import LINES_FILE, read_results
from ...structures.result import FrameResult, Instance
from ...structures.tasks import Classes, object_names
from ...visualization.overlay_files import picture_name, write_picture


class CocoExport:
    """Writes coco/images/default/ and coco/annotations/instances_default.json."""

    def __init__(self, folder: Path) -> None:
        self.lines, self.folder = folder / LINES_FILE, folder / "coco"

    @staticmethod
    def _name(result: FrameResult) -> str:
        name = picture_name(str(result.file)) if result.time is None else f"{result.frame:06}.jpg"
        return f"{result.video}/{name}"

    def add_frame(self, result: FrameResult, frame: np.ndarray) -> None:
        if result.instances is not None:
            write_picture(self.folder / "images" / "default" / self._name(result), frame)

    def finish(self, classes: Classes) -> None:
        names, number = object_names(classes), 0
        images: list[dict[str, Any]] = []
        path = self.folder / "annotations" / "instances_default.json"
        # Annotations are written one by one, so that memory does not grow with the masks.
        with atomic_write(path) as partial, open(partial, "w") as file:
            file.write('{"annotations": [')
            for result in read_results(self.lines):
                if result.instances is None:
                    continue
                size = dict(zip(("height", "width"), result.size or (), strict=True))
                images.append({"id": len(images) + 1, "file_name": self._name(result)} | size)
                for found in result.instances:
                    shape = _shape(found)
                    if not shape["area"]:  # Nobody could see it, to correct or delete it.
                        continue
                    number += 1
                    entry = {
                        "id": number,
                        "image_id": len(images),
                        "category_id": names.index(found.label) + 1,
                    }
                    file.write(",\n" * (number > 1) + json.dumps(entry | shape))
            categories = [
                {"id": i, "name": name, "supercategory": ""} for i, name in enumerate(names, 1)
            ]
            rest = {
                "images": images,
                "categories": categories,
                "info": {"description": "Model-labelled by surgscene"},
                "licenses": [],
            }
            file.write("],\n" + json.dumps(rest)[1:])


def _shape(found: Instance) -> dict[str, Any]:
    box = rle.extent(found.box)
    shape = {"bbox": box, "score": found.score}
    if not found.mask:
        return shape | {"area": box[2] * box[3], "segmentation": [], "iscrowd": 0}
    # CVAT's own form of a brush mask: plain run lengths, marked as a crowd.
    mask = found.mask | {"counts": rle.run_lengths(found.mask["counts"]).tolist()}
    return shape | {"area": rle.area(found.mask), "segmentation": mask, "iscrowd": 1}
