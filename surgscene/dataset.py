"""A labelled data set, as readers give it and as loaders and metrics take it."""

import hashlib
import json
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field, replace
from os.path import basename
from typing import Any, Self

import numpy as np

from .errors import UserError, abridge
from .files import file_digest
from .names import positions

IGNORE = 255  # In a label map: a pixel with no label.
WORKFLOW_TASKS = ("phase", "step", "instrument", "action")

Record = dict[str, Any]


@dataclass
class Dataset:
    """Frames and their labels.

    Attributes:
        records: Detectron2 dataset dicts, with `video` and `frame` added, and `dataset` if they
            were loaded by a name. A missing label key
            means unlabelled; an empty list means labelled and empty. The label keys are
            `annotations` (each with `bbox` as x, y, width, height, `category_id`, and maybe
            `segmentation` and `actions`), `sem_seg_file_name` with `palette`, `phase` and `step`.
        classes: names by kind of label: "instances", "semantic" or one of `WORKFLOW_TASKS`.
        category_ids: the annotation file's own id of each instance class.
        notes: what the reader inferred or left out, for the user to see.
    """

    name: str
    records: list[Record] = field(repr=False)
    classes: dict[str, list[str]]
    category_ids: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def classes_for(self, task: str) -> Any:
        """The classes of a model that does `task`: a list, or lists by task for "workflow"."""
        found: Any = self.classes.get(task)
        if task == "instances":
            found = found or self.classes.get("instrument")
        elif task == "workflow":
            found = {name: self.classes[name] for name in WORKFLOW_TASKS if name in self.classes}
        if not found:
            raise UserError(
                f"{self.name} has no labels for a model of {task}; it has "
                f"{', '.join(self.classes)}."
            )
        return found

    def labelled_for(self, task: str) -> list[Record]:
        keys = {"instances": ["annotations"], "semantic": ["sem_seg_file_name"]}
        wanted = keys.get(task, ["phase", "step", "annotations"])
        return [record for record in self.records if any(key in record for key in wanted)]

    def of_videos(self, videos: Collection[str], part: str) -> Self:
        records = [record for record in self.records if record["video"] in videos]
        return replace(self, name=f"{self.name} ({part})", records=records)

    def with_classes(self, task: str, classes: Any) -> Self:
        """Renumbered to a model's classes, which must include all of ours by name."""
        dataset = self
        for kind, names in (classes if task == "workflow" else {task: classes}).items():
            kind = "instrument" if kind == "instances" and kind not in self.classes else kind
            if self.classes.get(kind, names) != names:
                dataset = dataset._renumbered(kind, names)
        return dataset

    def _renumbered(self, kind: str, names: list[str]) -> Self:
        found = list(zip(self.classes[kind], positions(self.classes[kind], names), strict=True))
        if unknown := [name for name, index in found if index is None]:
            raise UserError(
                f"{self.name} has classes that the model lacks: {abridge(unknown)}. The model's "
                f"are {abridge(names, 20)}."
            )
        new = {IGNORE: IGNORE} | {old: index for old, (_, index) in enumerate(found)}
        records = deepcopy(self.records)
        for record in records:
            if kind in record:
                record[kind] = new[record[kind]]
            if kind == "semantic" and "palette" in record:
                record["palette"] = {code: new[index] for code, index in record["palette"].items()}
            for item in record.get("annotations", []):
                if kind in ("instances", "instrument"):
                    item["category_id"] = new[item["category_id"]]
                elif kind == "action":
                    item["actions"] = [new[index] for index in item.get("actions", [])]
        return replace(self, records=records, classes=self.classes | {kind: names}, category_ids=[])

    def label_counts(self) -> dict[str, np.ndarray]:
        """Per class, for each kind of label but label maps, which would have to be read."""
        objects = [item for record in self.records for item in record.get("annotations", [])]
        labels = {task: [r[task] for r in self.records if task in r] for task in ("phase", "step")}
        labels["instances"] = labels["instrument"] = [item["category_id"] for item in objects]
        labels["action"] = [action for item in objects for action in item.get("actions", [])]
        return {
            kind: np.bincount(np.array(labels[kind], int), minlength=len(names))
            for kind, names in self.classes.items()
            if kind in labels
        }

    def label_digest(self, task: str) -> str:
        """Changes with any label of `task` or its frame's name, but not when the folder moves."""
        digest = hashlib.sha256(json.dumps(self.classes_for(task)).encode())
        for record in self.labelled_for(task):
            labels = [record.get(key) for key in ("video", "frame", "annotations", "phase", "step")]
            if "sem_seg_file_name" in record:
                labels += [
                    file_digest(record["sem_seg_file_name"]),
                    sorted(record["palette"].items()),
                ]
            digest.update(json.dumps([basename(record["file_name"]), labels], default=str).encode())
        return digest.hexdigest()[:16]

    def videos(self) -> list[str]:
        return sorted({record["video"] for record in self.records})
