"""Predictions as a COCO data set that CVAT imports, to be corrected and trained on."""

import json
from pathlib import Path

import numpy as np

from .. import rle
from ..files import atomic_write
from ..predictions import LINES_FILE, Line, read_lines
from ..visualization.style import Classes, object_names
from .overlay_files import picture_name, write_picture


class CocoExport:
    """Writes coco/images/default/ and coco/annotations/instances_default.json."""

    def __init__(self, folder: Path) -> None:
        self.lines, self.folder = folder / LINES_FILE, folder / "coco"

    @staticmethod
    def _name(line: Line) -> str:
        name = f"{line['frame']:06}.jpg" if "time" in line else picture_name(line["file"])
        return f"{line['video']}/{name}"

    def add_frame(self, line: Line, frame: np.ndarray) -> None:
        if "instances" in line:
            write_picture(self.folder / "images" / "default" / self._name(line), frame)

    def finish(self, classes: Classes) -> None:
        names, number = object_names(classes), 0
        images: list[Line] = []
        path = self.folder / "annotations" / "instances_default.json"
        # Annotations are written one by one, so that memory does not grow with the masks.
        with atomic_write(path) as partial, open(partial, "w") as file:
            file.write('{"annotations": [')
            for line in read_lines(self.lines):
                if "instances" not in line:
                    continue
                images.append(
                    {
                        "id": len(images) + 1,
                        "file_name": self._name(line),
                        "height": line["height"],
                        "width": line["width"],
                    }
                )
                for found in line["instances"]:
                    shape = _shape(found)
                    if not shape["area"]:  # Nobody could see it, to correct or delete it.
                        continue
                    number += 1
                    entry = {
                        "id": number,
                        "image_id": len(images),
                        "category_id": names.index(found["label"]) + 1,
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


def _shape(found: Line) -> Line:
    box = rle.extent(found["box"])
    if "mask" not in found:
        return {
            "bbox": box,
            "area": box[2] * box[3],
            "segmentation": [],
            "iscrowd": 0,
            "score": found["score"],
        }
    # CVAT's own form of a brush mask: plain run lengths, marked as a crowd.
    mask = {
        "size": found["mask"]["size"],
        "counts": rle.run_lengths(found["mask"]["counts"]).tolist(),
    }
    return {
        "bbox": box,
        "area": rle.area(found["mask"]),
        "segmentation": mask,
        "iscrowd": 1,
        "score": found["score"],
    }
