"""What can be labelled and predicted. A task knows where both stand, and what it is judged by."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import UserError, suggest
from .result import FrameResult

IGNORE = 255  # In a label map: a pixel with no label.

Record = dict[str, Any]  # A Detectron2 dataset dict.
Classes = dict[str, list[str]]  # Class names, by the name of their task.


@dataclass(frozen=True)
class Task:
    """One class for each object of a frame.

    Attributes:
        label_key: a record is labelled for the task if it has this key.
        headlines: the metrics that choose the best model. The first that was measured counts.
    """

    name: str
    label_key: str
    headlines: tuple[str, ...]

    def labels(self, record: Record) -> list[int]:
        return [index for item in record.get(self.label_key, []) for index in self.of_object(item)]

    def of_object(self, item: dict[str, Any]) -> list[int]:
        return [item["category_id"]]

    def renumber(self, record: Record, new: Mapping[int, int]) -> None:
        for item in record.get(self.label_key, []):
            item["category_id"] = new[item["category_id"]]

    def is_predicted(self, result: FrameResult) -> bool:
        return result.instances is not None


class InstanceTask(Task):
    """Finding the objects. The prediction is a result's `instances`."""


class SemanticTask(Task):
    """One class for each pixel. The prediction is a result's `instances`, one for each class."""

    def labels(self, record: Record) -> list[int]:
        return []  # They are in a file.

    def renumber(self, record: Record, new: Mapping[int, int]) -> None:
        if "palette" in record:
            record["palette"] = {
                code: new.get(old, IGNORE) for code, old in record["palette"].items()
            }


class FrameTask(Task):
    """One class for the whole frame. The prediction is among a result's `task_scores`."""

    def labels(self, record: Record) -> list[int]:
        return [record[self.label_key]] if self.label_key in record else []

    def renumber(self, record: Record, new: Mapping[int, int]) -> None:
        if self.label_key in record:
            record[self.label_key] = new[record[self.label_key]]

    def is_predicted(self, result: FrameResult) -> bool:
        return self.name in result.task_scores


class BoxTask(Task):
    """One class for each detected box. The prediction is among an instance's `task_scores`."""

    def is_predicted(self, result: FrameResult) -> bool:
        return any(self.name in instance.task_scores for instance in result.found)


class ActionTask(BoxTask):
    """Any number of classes for each box."""

    def of_object(self, item: dict[str, Any]) -> list[int]:
        return item.get("actions", [])

    def renumber(self, record: Record, new: Mapping[int, int]) -> None:
        for item in record.get(self.label_key, []):
            item["actions"] = [new[index] for index in self.of_object(item)]


INSTANCES = InstanceTask("instances", "annotations", ("segm/AP", "bbox/AP"))
SEMANTIC = SemanticTask("semantic", "sem_seg_file_name", ("sem_seg/mIoU_challenge",))
PHASE = FrameTask("phase", "phase", ("phase/mAP",))
STEP = FrameTask("step", "step", ("step/mAP",))
INSTRUMENT = BoxTask("instrument", "annotations", ("instrument/mAP",))
ACTION = ActionTask("action", "annotations", ("action/mAP",))

FRAME_TASKS, BOX_TASKS = (PHASE, STEP), (INSTRUMENT, ACTION)
TASKS: dict[str, Task] = {t.name: t for t in (INSTANCES, SEMANTIC, *FRAME_TASKS, *BOX_TASKS)}


def among(tasks: Iterable[Task], names: Iterable[str]) -> list[Task]:
    return [task for task in tasks if task.name in names]


def object_names(classes: Classes) -> list[str]:
    """What instances can be labelled. A box with only actions is just an instrument."""
    naming = among((INSTANCES, SEMANTIC, INSTRUMENT), classes)
    unnamed = [INSTRUMENT.name] * (ACTION.name in classes and INSTRUMENT.name not in classes)
    return list(dict.fromkeys([name for task in naming for name in classes[task.name]] + unnamed))


@dataclass(frozen=True)
class TaskGroup:
    """The tasks that one kind of model can do. Configs and run.json call it the model's `task`."""

    name: str
    tasks: tuple[Task, ...]

    def __iter__(self) -> Iterator[Task]:
        return iter(self.tasks)

    def by_task(self, classes: Sequence[str] | Mapping[str, Sequence[str]]) -> Classes:
        """From a model's `classes`, which for a single task are a plain list."""
        named = classes if isinstance(classes, Mapping) else {self.tasks[0].name: classes}
        return {task: list(names) for task, names in named.items()}

    def for_model(self, classes: Classes) -> list[str] | Classes:
        return classes if len(self.tasks) > 1 else classes[self.tasks[0].name]


OBJECTS = TaskGroup(INSTANCES.name, (INSTANCES,))
LABEL_MAPS = TaskGroup(SEMANTIC.name, (SEMANTIC,))
WORKFLOW = TaskGroup("workflow", (*FRAME_TASKS, *BOX_TASKS))
_GROUPS = {group.name: group for group in (OBJECTS, LABEL_MAPS, WORKFLOW)}


def task_group(name: str) -> TaskGroup:
    if name not in _GROUPS:
        raise UserError(f"There is no task {name!r}. {suggest(name, _GROUPS)}")
    return _GROUPS[name]
