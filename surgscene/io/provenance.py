"""What a model was trained on, for telling training scores and changed labels."""

import hashlib
import json
import os
from collections.abc import Iterable
from typing import TypedDict

from ..structures.dataset import Dataset
from ..structures.tasks import SEMANTIC, Record, TaskGroup
from .files import file_digest


class TrainedOn(TypedDict, total=False):
    datasets: list[str]  # By name.
    frames: list[str]  # The `file_digest`s of a sample. They hold no names of files or videos.


def joined(*parts: TrainedOn) -> TrainedOn:
    return {
        "datasets": sorted({name for part in parts for name in part.get("datasets", [])}),
        "frames": sorted({digest for part in parts for digest in part.get("frames", [])}),
    }


def label_digest(dataset: Dataset, tasks: TaskGroup) -> str:
    """Changes with any label or its frame's name, but not when the folder moves."""
    digest = hashlib.sha256(json.dumps(dataset.classes_for(tasks)).encode())
    for record in dataset.labelled_for(tasks):
        labels = {task.label_key: record.get(task.label_key) for task in tasks}
        if path := labels.get(SEMANTIC.label_key):
            labels[SEMANTIC.label_key] = [file_digest(path), sorted(record["palette"].items())]
        place = [record["video"], record["frame"], os.path.basename(record["file_name"])]
        digest.update(json.dumps([place, labels], default=str).encode())
    return digest.hexdigest()[:16]


def training_videos(trained_on: TrainedOn, records: Iterable[Record]) -> list[str]:
    """The videos among `records` of which the model is known to have trained on a frame."""
    names, digests = trained_on.get("datasets", []), set(trained_on.get("frames", []))
    sizes = {int(digest.partition("-")[0]) for digest in digests}  # They spare reading most files.

    def is_known(path: str) -> bool:
        return (
            os.path.isfile(path) and os.path.getsize(path) in sizes and file_digest(path) in digests
        )

    videos: set[str] = set()
    for record in records:
        if record["video"] not in videos and (
            record.get("dataset") in names or (digests and is_known(record["file_name"]))
        ):
            videos.add(record["video"])
    return sorted(videos)
