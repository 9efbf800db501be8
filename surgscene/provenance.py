"""What a model was trained on, so that scores on those frames can be called training scores."""

import os
from collections.abc import Iterable
from typing import TypedDict

from .dataset import Record
from .files import file_digest


class TrainedOn(TypedDict, total=False):
    datasets: list[str]  # By name.
    frames: list[str]  # The `file_digest`s of a sample. They hold no names of files or videos.


def joined(*parts: TrainedOn) -> TrainedOn:
    return {
        "datasets": sorted({name for part in parts for name in part.get("datasets", [])}),
        "frames": sorted({digest for part in parts for digest in part.get("frames", [])}),
    }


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
