"""Cutting one frame a second from labelled videos, once."""

import hashlib
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from ..io.files import cache_folder, folder_made_once, read_json, write_json
from ..io.images import resize_frame
from ..io.progress import track
from ..io.video import Video
from ..io.video_time import Clock
from ..structures.tasks import Record
from .records import frame_record

_INDEX = "index_2.json"  # Numbered anew whenever the reading of videos changes.

Labeller = Callable[[int, int], dict[str, int]]  # From a second and its source frame's index.


def video_records(path: Path, video: str, label: Labeller, notes: list[str]) -> list[Record]:
    """One record for each labelled second."""
    folder, index = extract_frames(path)
    notes += index["notes"]
    return [
        frame_record(folder / f"{second:06}.jpg", video, second, index["size"])
        | labels
        | {"from_video": True}
        for second, frame in enumerate(index["source_frames"])
        if (labels := label(second, frame))
    ]


def extract_frames(path: Path) -> tuple[Path, dict[str, Any]]:
    """A folder in the cache with one JPEG per second, named by that second.

    Also gives the frames' `size`, each one's `source_frames` index, and the video's `duration`
    and `notes`.
    """
    status = path.stat()
    tag = hashlib.sha256(repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode())
    folder = cache_folder() / "frames" / tag.hexdigest()[:16]
    if folder.exists() and not (folder / _INDEX).exists():
        shutil.rmtree(folder, ignore_errors=True)
    return folder, read_json(folder_made_once(folder, partial(_extract, path)) / _INDEX)


def _extract(path: Path, folder: Path) -> None:
    video, clock = Video(path), Clock(1)
    indices: list[int] = []
    size: tuple[int, ...] = ()
    total = video.duration and round(video.duration * video.rate)
    for frame in track(video, f"Extracting {path.name}", total):
        for _ in range(clock.ticks(frame.time or 0)):
            size = size or frame.rgb.shape[:2]  # A broadcast's may change on the way.
            picture = Image.fromarray(resize_frame(frame.rgb, size))
            picture.save(folder / f"{len(indices):06}.jpg", quality=95)
            indices.append(frame.index)
    notes = video.notes + [video.damage] * bool(video.damage)
    index = {"size": size, "source_frames": indices, "duration": video.duration, "notes": notes}
    write_json(folder / _INDEX, index)
