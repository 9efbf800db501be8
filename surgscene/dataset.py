"""A labelled data set, as readers give it and as loaders and metrics take it."""

from dataclasses import dataclass, field
from typing import Any

from .errors import UserError

IGNORE = 255  # In a label map: a pixel with no label.
WORKFLOW_TASKS = ("phase", "step", "instrument", "action")

Record = dict[str, Any]


@dataclass
class Dataset:
    """Frames and their labels.

    Attributes:
        records: Detectron2 dataset dicts, with `video` and `frame` added. A missing label key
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
                f"{self.name} has no labels for a model of {task}; it has {', '.join(self.classes)}."
            )
        return found

    def labelled_for(self, task: str) -> list[Record]:
        keys = {"instances": ["annotations"], "semantic": ["sem_seg_file_name"]}
        wanted = keys.get(task, ["phase", "step", "annotations"])
        return [record for record in self.records if any(key in record for key in wanted)]

    def videos(self) -> list[str]:
        return sorted({record["video"] for record in self.records})
