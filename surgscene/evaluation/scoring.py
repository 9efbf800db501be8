"""All metrics that apply to a data set and a list of predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..dataset import WORKFLOW_TASKS, Dataset, Record
from ..errors import UserError, abridge
from ..names import class_key, positions
from ..predictions import Line
from ..provenance import TrainedOn, training_videos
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
    lines: list[Line]
    metrics: dict[str, Metrics] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    per_video: dict[str, dict[str, Metrics]] = field(default_factory=dict)
    confusions: dict[str, np.ndarray] = field(default_factory=dict)
    frame_quality: np.ndarray | None = None  # From 0 to 1 per record; NaN where it has no meaning.
    trained_on: TrainedOn = field(default_factory=lambda: TrainedOn())
    training_videos: list[str] = field(default_factory=list)  # Those among the records'.
    notes: list[str] = field(default_factory=list)


def guess_task(dataset: Dataset, lines: Sequence[Line]) -> str:
    """For predictions that come with no word on the model that made them."""
    found = [item for line in lines for item in line.get("instances", [])]
    if any(
        task in item
        for item in [*lines[:1], *found]
        for task in WORKFLOW_TASKS
        if task in dataset.classes
    ):
        return "workflow"
    only_semantic = set(map(class_key, dataset.classes.get("semantic", []))) - set(
        map(class_key, dataset.classes.get("instances", []))
    )
    if "semantic" in dataset.classes and (
        "instances" not in dataset.classes
        or any(class_key(label) in only_semantic for label in {str(i.get("label")) for i in found})
    ):
        return "semantic"
    return "instances"


def for_model(dataset: Dataset, task: str, classes: Any) -> Dataset:
    """Renumbered to a model's classes, except that the labels' background stays class 0."""
    if task == "semantic" and (background := positions(dataset.classes_for(task), classes)[0]):
        classes = [classes[background], *classes[:background], *classes[background + 1 :]]
    return dataset.with_classes(task, classes)


def score(
    dataset: Dataset,
    lines: Iterable[Line],
    task: str,
    resamples: int = 0,
    trained_on: TrainedOn | None = None,
) -> Scores:
    classes = dataset.classes_for(task)
    records = sorted(dataset.labelled_for(task), key=lambda r: (r["video"], r["frame"]))
    if not records:
        raise UserError(f"{dataset.name} has no frame that is labelled for {task}.")
    scores = Scores(records, pair(records, lines), trained_on=trained_on or {})
    if seen := training_videos(scores.trained_on, records):
        scores.training_videos = seen
        scores.notes.append(
            "These are scores on training frames, which do not tell how the model does on others. "
            f"It was trained on {len(seen)} of these videos: {abridge(seen, 3)}."
        )
    if task != "workflow":
        scores.lines = _without_hct_boxes(scores.lines)
    scorer: Any = {"instances": _instances, "semantic": _semantic, "workflow": _workflow}[task]
    scorer(scores, classes, Resamples(records, resamples))
    return scores


def _without_hct_boxes(lines: list[Line]) -> list[Line]:
    """A file from several models has HCT's boxes among the segmentation model's instances."""
    if not any("mask" in item for line in lines for item in line.get("instances", [])):
        return lines
    return [
        line | {"instances": [i for i in line.get("instances", []) if "instrument" not in i]}
        for line in lines
    ]


def _instances(scores: Scores, names: list[str], resamples: Resamples) -> None:
    found = [item for line in scores.lines for item in line.get("instances", [])]
    truth = [item for record in scores.records for item in record["annotations"]]
    boxes_only = sum("segmentation" not in item for item in truth)
    masks = boxes_only < max(1, len(truth)) and (not found or any("mask" in item for item in found))
    if masks and boxes_only:
        scores.notes.append(
            f"{boxes_only} objects have a box but no mask. Mask AP leaves out their class in their "
            "frames."
        )
    for record, line in zip(scores.records, scores.lines, strict=True):
        check_instances(record, line, names, ["label", "score", *["mask"] * masks])
    for kind in ["bbox", *["segm"] * masks]:
        scores.classes[kind] = names
        scores.metrics[kind] = coco_metrics(scores.records, scores.lines, names, kind, resamples)
    confusions = instance_confusions(scores.records, scores.lines, names, kind)
    scores.confusions[kind] = confusions.sum(0)
    both = confusions[:, :-1].sum((1, 2)) + confusions[:, :, :-1].sum((1, 2))
    scores.frame_quality = ratio(2 * np.trace(confusions, axis1=1, axis2=2), both)  # F1


def _semantic(scores: Scores, names: list[str], resamples: Resamples) -> None:
    for record, line in zip(scores.records, scores.lines, strict=True):
        check_instances(record, line, names, ["label", "score", "mask"])
    confusions = frame_confusions(scores.records, scores.lines, names)
    scores.classes["sem_seg"] = names
    scores.metrics["sem_seg"] = semantic_metrics(confusions, resamples)
    scores.confusions["sem_seg"] = confusions.sum(0)
    scores.frame_quality = known_mean(challenge_overlaps(confusions)["IoU"])
    scores.per_video["sem_seg"] = {}
    for index, video in enumerate(resamples.videos):
        frames = np.flatnonzero(resamples.video == index)
        alone = Resamples([scores.records[frame] for frame in frames], 0)
        scores.per_video["sem_seg"][video] = semantic_metrics(confusions[frames], alone)


def _workflow(scores: Scores, classes: dict[str, list[str]], resamples: Resamples) -> None:
    records, lines = scores.records, scores.lines
    for task in ("step", "phase"):
        frames = np.array([index for index, record in enumerate(records) if task in record], int)
        if task not in classes or not any(task in lines[frame] for frame in frames):
            continue
        truth = np.array([records[frame][task] for frame in frames])
        table = _score_table(
            [(records[f], lines[f].get(task)) for f in frames], task, classes[task]
        )
        scores.metrics[task] = frame_metrics(truth, table, frames, resamples)
        scores.confusions[task] = confusion_matrix(truth, table.argmax(1), table.shape[1])
        scores.frame_quality = np.full(len(records), np.nan)
        scores.frame_quality[frames] = table[np.arange(len(frames)), truth]
    boxed = [(r, line) for r, line in zip(records, lines, strict=True) if "annotations" in r]
    if any("instances" in line for _, line in boxed):
        for record, line in boxed:
            check_instances(record, line, [], [])
        found = [
            (r, item)
            for r, line in boxed
            for item in line["instances"]
            if "instrument" in item or "action" in item
        ]
        for task in ("instrument", "action"):
            if task in classes and (not found or any(task in item for _, item in found)):
                _score_table(
                    [(record, item.get(task)) for record, item in found], task, classes[task]
                )
                scores.metrics[task] = box_metrics(
                    records, lines, task, len(classes[task]), resamples
                )
    if not scores.metrics:
        raise UserError(f"The predictions have none of the labelled tasks: {', '.join(classes)}.")
    scores.metrics = {task: scores.metrics[task] for task in classes if task in scores.metrics}
    scores.classes = {task: classes[task] for task in scores.metrics}


def _score_table(rows: list[tuple[Record, Any]], task: str, names: list[str]) -> np.ndarray:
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
        f"The prediction for {frame_name(record)} needs {len(names)} finite {task} scores, but has "
        f"{values}."
    )
