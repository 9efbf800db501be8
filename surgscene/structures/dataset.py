"""A labelled data set, as readers give it and as loaders and metrics take it."""

from collections.abc import Collection, Iterable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..errors import UserError, abridge
from .names import positions
from .tasks import INSTANCES, INSTRUMENT, TASKS, Classes, Record, Task, TaskGroup


@dataclass
class Dataset:
    """Frames and their labels.

    Attributes:
        records: Detectron2 dataset dicts, with `video` and `frame` added, and `dataset` if they
            were loaded by a name. A missing label key means unlabelled; an empty list means
            labelled and empty. The label keys are `annotations` (each with `bbox` as x, y, width,
            height, `category_id`, and maybe `segmentation` and `actions`), `sem_seg_file_name`
            with `palette`, `phase` and `step`.
        category_ids: the annotation file's own id of each instance class.
        notes: what the reader inferred or left out, for the user to see.
    """

    name: str
    records: list[Record] = field(repr=False)
    classes: Classes
    category_ids: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def _holder(self, task: str) -> str:
        """The task under which our classes for `task` stand: a detector finds instruments."""
        return INSTRUMENT.name if task == INSTANCES.name and task not in self.classes else task

    def classes_for(self, tasks: TaskGroup) -> Classes:
        found = {t.name: names for t in tasks if (names := self.classes.get(self._holder(t.name)))}
        if not found:
            raise UserError(
                f"{self.name} has no labels for a model of {tasks.name}; it has "
                f"{', '.join(self.classes) or 'none'}."
            )
        return found

    def labelled_for(self, tasks: Iterable[Task]) -> list[Record]:
        keys = {task.label_key for task in tasks}
        return [record for record in self.records if not keys.isdisjoint(record)]

    def of_videos(self, videos: Collection[str], part: str) -> Self:
        records = [record for record in self.records if record["video"] in videos]
        return replace(self, name=f"{self.name} ({part})", records=records)

    def with_classes(self, classes: Classes) -> Self:
        """Renumbered to a model's classes, which must include all of ours by name."""
        wanted = {self._holder(task): names for task, names in classes.items()}
        changed = {t: names for t, names in wanted.items() if self.classes.get(t, names) != names}
        if not changed:
            return self
        records = deepcopy(self.records)
        # Instances and instruments are the same labels, which are renumbered once.
        for task in changed.keys() - [INSTRUMENT.name] * (INSTANCES.name in changed):
            new = self._numbers_among(task, changed[task])
            for record in records:
                TASKS[task].renumber(record, new)
        return replace(self, records=records, classes=self.classes | changed, category_ids=[])

    def _numbers_among(self, task: str, names: list[str]) -> dict[int, int]:
        found = positions(self.classes[task], names)
        if unknown := [self.classes[task][old] for old, new in enumerate(found) if new is None]:
            raise UserError(
                f"{self.name} has classes that the model lacks: {abridge(unknown)}. The model's "
                f"are {abridge(names, 20)}."
            )
        return {old: new for old, new in enumerate(found) if new is not None}

    def label_counts(self) -> dict[str, np.ndarray]:
        """Per task and class. Those of label maps are zero: the maps would have to be read."""
        return {
            task: np.bincount(
                np.array([index for r in self.records for index in TASKS[task].labels(r)], int),
                minlength=len(names),
            )
            for task, names in self.classes.items()
        }

    def videos(self) -> list[str]:
        return sorted({record["video"] for record in self.records})
