"""Cutting one frame a second from labelled videos, once."""

import hashlib
import shutil
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from ..files import cache_folder, folder_made_once, read_json, write_json
from ..images import resize_frame
from ..progress import track
from .video import Video
from .video_time import Clock

_INDEX = "index_2.json"  # Numbered anew whenever the reading of videos changes.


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
