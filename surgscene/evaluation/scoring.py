"""All metrics that apply to a data set and its frames' results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

import numpy as np

from ..errors import UserError, abridge
from ..io.provenance import TrainedOn, training_videos
from ..structures.dataset import Dataset
from ..structures.names import class_key, positions
from ..structures.result import FrameResult
from ..structures.tasks import (
    INSTANCES,
    LABEL_MAPS,
    OBJECTS,
    SEMANTIC,
    TASKS,
    WORKFLOW,
    BoxTask,
    Classes,
    FrameTask,
    InstanceTask,
    Record,
    SemanticTask,
    Task,
    TaskGroup,
    among,
)
from .actions import box_metrics
from .coco import coco_metrics, instance_confusions
from .pairing import check_instances, frame_name, pair
from .resampling import Metrics, Resamples, known_mean, ratio
from .semantic import challenge_overlaps, frame_confusions, semantic_metrics
from .workflow import confusion_matrix, frame_metrics


@dataclass
class Scores:
    """Metrics by group (bbox, segm, sem_seg or a workflow task), and what they came from."""

    records: list[Record]
    results: list[FrameResult]
    trained_on: TrainedOn
    metrics: dict[str, Metrics] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    tasks: dict[str, Task] = field(default_factory=dict)
    per_video: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    confusions: dict[str, np.ndarray] = field(default_factory=dict)
    frame_quality: np.ndarray | None = None  # From 0 to 1 per record; NaN where it has no meaning.
    training_videos: list[str] = field(default_factory=list)  # Those among the records'.
    notes: list[str] = field(default_factory=list)


def guess_tasks(dataset: Dataset, results: Sequence[FrameResult]) -> TaskGroup:
    """For predictions that come with no word on the model that made them."""
    if any(task.is_predicted(r) for task in among(WORKFLOW, dataset.classes) for r in results):
        return WORKFLOW
    regions, objects = (
        set(map(class_key, dataset.classes.get(t.name, []))) for t in (SEMANTIC, INSTANCES)
    )
    labels = {class_key(str(label)) for label in {i.label for r in results for i in r.found}}
    return LABEL_MAPS if regions and (not objects or labels & (regions - objects)) else OBJECTS


def for_model(dataset: Dataset, classes: Classes) -> Dataset:
    """Renumbered to a model's classes, except that the labels' background stays class 0."""
    names, own = classes.get(SEMANTIC.name, []), dataset.classes.get(SEMANTIC.name)
    if own and (first := positions(own, names)[0]):
        classes = classes | {SEMANTIC.name: [names[first], *names[:first], *names[first + 1 :]]}
    return dataset.with_classes(classes)


def score(
    dataset: Dataset,
    results: Iterable[FrameResult],
    tasks: TaskGroup,
    resamples: int = 0,
    trained_on: TrainedOn | None = None,
) -> Scores:
    classes = dataset.classes_for(tasks)
    records = sorted(dataset.labelled_for(tasks), key=lambda r: (r["video"], r["frame"]))
    if not records:
        raise UserError(f"{dataset.name} has no frame that is labelled for {tasks.name}.")
    scores = Scores(records, pair(records, results), trained_on or {})
    if seen := training_videos(scores.trained_on, records):
        scores.training_videos = seen
        scores.notes.append(
            "These are scores on training frames, which do not tell how the model does on others. "
            f"It was trained on {len(seen)} of these videos: {abridge(seen, 3)}."
        )
    drawn = Resamples(records, resamples)
    for task, names in classes.items():
        for group, metrics in _measure(TASKS[task], scores, names, drawn).items():
            scores.metrics[group] = metrics
            scores.classes[group], scores.tasks[group] = names, TASKS[task]
    if not scores.metrics:
        raise UserError(f"The predictions have none of the labelled tasks: {', '.join(classes)}.")
    return scores


@singledispatch
def _measure(
    task: Task, scores: Scores, names: list[str], resamples: Resamples
) -> dict[str, Metrics]:
    """The task's groups of metrics; none if it was not predicted. All else goes into `scores`."""
    raise NotImplementedError(task)


def _check_objects(scores: Scores, names: list[str], masks: bool) -> None:
    if masks:  # A file from several models has HCT's boxes among the segmenter's instances.
        scores.results = [
            replace(
                r, instances=r.instances and [i for i in r.found if i.mask or not i.task_scores]
            )
            for r in scores.results
        ]
    for record, result in zip(scores.records, scores.results, strict=True):
        check_instances(record, result, names, masks)


@_measure.register
def _instances(
    task: InstanceTask, scores: Scores, names: list[str], resamples: Resamples
) -> dict[str, Metrics]:
    found = [item for result in scores.results for item in result.found]
    truth = [item for record in scores.records for item in record["annotations"]]
    boxes_only = sum("segmentation" not in item for item in truth)
    found_masks = not found or any(item.mask for item in found)
    kinds = ["bbox", "segm"] if found_masks and boxes_only < max(1, len(truth)) else ["bbox"]
    if "segm" in kinds and boxes_only:
        scores.notes.append(
            f"{boxes_only} objects have a box but no mask. Mask AP leaves out their class in their "
            "frames."
        )
    _check_objects(scores, names, found_masks)
    confusions = instance_confusions(scores.records, scores.results, names, kinds[-1])
    scores.confusions[kinds[-1]] = confusions.sum(0)
    both = confusions[:, :-1].sum((1, 2)) + confusions[:, :, :-1].sum((1, 2))
    scores.frame_quality = ratio(2 * np.trace(confusions, axis1=1, axis2=2), both)  # F1
    return {
        kind: coco_metrics(scores.records, scores.results, names, kind, resamples) for kind in kinds
    }


@_measure.register
def _label_maps(
    task: SemanticTask, scores: Scores, names: list[str], resamples: Resamples
) -> dict[str, Metrics]:
    _check_objects(scores, names, masks=True)
    confusions = frame_confusions(scores.records, scores.results, names)
    scores.confusions["sem_seg"] = confusions.sum(0)
    scores.frame_quality = known_mean(challenge_overlaps(confusions)["IoU"])
    scores.per_video["sem_seg"] = {}
    for index, video in enumerate(resamples.videos):
        frames = np.flatnonzero(resamples.video == index)
        alone = Resamples([scores.records[frame] for frame in frames], 0)
        scores.per_video["sem_seg"][video] = semantic_metrics(confusions[frames], alone)
    return {"sem_seg": semantic_metrics(confusions, resamples)}


@_measure.register
def _frames(
    task: FrameTask, scores: Scores, names: list[str], resamples: Resamples
) -> dict[str, Metrics]:
    records, results = scores.records, scores.results
    frames = np.array([n for n, record in enumerate(records) if task.label_key in record], int)
    if not any(task.is_predicted(results[frame]) for frame in frames):
        return {}
    truth = np.array([records[frame][task.label_key] for frame in frames])
    rows = [(records[frame], results[frame].task_scores.get(task.name)) for frame in frames]
    table = _score_table(rows, task, names)
    scores.confusions[task.name] = confusion_matrix(truth, table.argmax(1), len(names))
    if scores.frame_quality is None:
        scores.frame_quality = np.full(len(records), np.nan)
        scores.frame_quality[frames] = table[np.arange(len(frames)), truth]
    return {task.name: frame_metrics(truth, table, frames, resamples)}


@_measure.register
def _boxes(
    task: BoxTask, scores: Scores, names: list[str], resamples: Resamples
) -> dict[str, Metrics]:
    pairs = [p for p in zip(scores.records, scores.results, strict=True) if task.label_key in p[0]]
    if all(result.instances is None for _, result in pairs):
        return {}
    for record, result in pairs:
        check_instances(record, result)
    rows = [
        (record, i.task_scores.get(task.name))
        for record, r in pairs
        for i in r.found
        if i.task_scores
    ]
    if rows and not any(task.is_predicted(result) for _, result in pairs):
        return {}
    _score_table(rows, task, names)
    return {task.name: box_metrics(scores.records, scores.results, task, len(names), resamples)}


def _score_table(rows: list[tuple[Record, Any]], task: Task, names: list[str]) -> np.ndarray:
    """[rows, classes], after refusing any row that is not one finite number per class."""

    def table_of(values: list[Any]) -> np.ndarray | None:
        try:
            table = np.array(values, float).reshape(len(values), len(names))
        except (ValueError, TypeError):
            return None
        return table if np.isfinite(table).all() else None

    table = table_of([values for _, values in rows])
    if table is not None:
        return table
    record, values = next((row for row in rows if table_of([row[1]]) is None), rows[0])
    raise UserError(
        f"The prediction for {frame_name(record)} needs {len(names)} finite {task.name} scores, "
        f"but has {values}."
    )
