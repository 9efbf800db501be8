"""Reading video files with their true timestamps, and sampling them by time."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from ..errors import UserError
from ..files import cache_folder, folder_made_once, read_json, write_json
from ..images import check_size
from ..progress import track

VIDEO_SUFFIXES = {
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".avi",
    ".webm",
    ".mpg",
    ".mpeg",
    ".ts",
    ".mts",
    ".wmv",
}
TIME_SLACK = 1e-3  # Seconds; containers round timestamps to this.
_CUT_SHORT = 1.0  # Seconds by which a stream may end before its stated length.


@dataclass
class Frame:
    index: int
    time: float | None  # Seconds since the first frame; None for a still image.
    convert: Callable[[], np.ndarray]
    file: str = ""

    @cached_property
    def rgb(self) -> np.ndarray:
        """Upright uint8 [H, W, 3]. Only frames that are asked for this pay for it."""
        return self.convert()


class Clock:
    """Ticks `fps` times a second. A tick falls to the first frame at or after it."""

    def __init__(self, fps: float) -> None:
        self.fps, self.passed = fps, 0

    def ticks(self, time: float) -> int:
        """How many ticks fall to the frame at `time`: more than one after a gap."""
        due = max(0, math.floor((time + TIME_SLACK) * self.fps) + 1 - self.passed)
        self.passed += due
        return due


class Video:
    """Iterates over what decodes. Afterwards `damage` says what did not, if anything."""

    def __init__(self, source: Path | str) -> None:
        self.source, self.damage = source, ""
        # Never the URL, which may hold a password.
        self.name = str(source) if isinstance(source, Path) else "The stream"
        with self._open() as container:
            stream = container.streams.video[0]
            self.rate = float(stream.average_rate or stream.guessed_rate or 25)
            self.duration = float(stream.duration * stream.time_base) if stream.duration else None
            if self.duration is None and container.duration and len(container.streams) == 1:
                self.duration = container.duration / av.time_base

    def _open(self) -> Any:
        try:
            if isinstance(self.source, Path):  # A file may be a playlist that names other hosts.
                container = av.open(
                    f"file:{self.source}",
                    options={"protocol_whitelist": "file"},
                    metadata_errors="ignore",
                )
            else:
                container = av.open(self.source, timeout=10, metadata_errors="ignore")
        except av.FFmpegError as error:
            raise UserError(
                f"{self.name} cannot be opened as a video: {error.strerror}."
            ) from error
        if not container.streams.video:
            container.close()
            raise UserError(f"{self.name} holds no video.")
        return container

    def __iter__(self) -> Iterator[Frame]:
        start, time, index = None, -1 / self.rate, -1
        for index, picture in enumerate(_deinterlaced(self._decode())):
            check_size(self.name, picture.height, picture.width)
            start = picture.time if start is None else start
            stamped = picture.time - start if picture.time is not None else -math.inf
            time = stamped if stamped > time else time + 1 / self.rate
            yield Frame(index, time, lambda picture=picture: _upright(picture))  # type: ignore[misc]
            last_length = (
                float((picture.duration or 0) * picture.time_base) if picture.time_base else 0
            )
        if index < 0:
            raise UserError(f"{self.name} has no frame that decodes.")
        if self.duration and time + max(last_length, 1 / self.rate) + _CUT_SHORT < self.duration:
            self.damage = (
                f"{self.name} is cut short: {time:.1f} of {self.duration:.1f} s could be read."
            )

    def _decode(self) -> Iterator[Any]:
        with self._open() as container:
            try:
                for packet in container.demux(video=0):
                    try:
                        yield from packet.decode()
                    except av.FFmpegError as error:
                        self.damage = (
                            f"{self.name} has frames that do not decode: {error.strerror}."
                        )
            except av.FFmpegError as error:
                self.damage = f"{self.name} could not be read to its end: {error.strerror}."


def _upright(picture: Any) -> np.ndarray:
    return np.ascontiguousarray(
        np.rot90(picture.to_ndarray(format="rgb24"), round(picture.rotation / 90))
    )


def _deinterlaced(pictures: Iterator[Any]) -> Iterator[Any]:
    graph = None
    for picture in pictures:
        if graph is None and picture.interlaced_frame:
            graph = av.filter.Graph()
            source = graph.add_buffer(
                width=picture.width,
                height=picture.height,
                format=picture.format,
                time_base=picture.time_base,
            )
            graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
        yield from [picture] if graph is None else _filtered(graph, picture)
    if graph is not None:
        yield from _filtered(graph, None)


def _filtered(graph: Any, picture: Any) -> Iterator[Any]:
    graph.push(picture)
    while True:
        try:
            yield graph.pull()
        except (BlockingIOError, EOFError):
            return


def extract_frames(path: Path) -> tuple[Path, dict[str, Any]]:
    """One JPEG per second, named by that second, written once into the cache folder.

    Also gives the frames' `size`, each one's `source_frames` index, and the video's `damage`.
    """

    def extract(folder: Path) -> None:
        video, clock = Video(path), Clock(1)
        indices: list[int] = []
        total = video.duration and round(video.duration * video.rate)
        for frame in track(video, f"Extracting {path.name}", total):
            for _ in range(clock.ticks(frame.time or 0)):
                Image.fromarray(frame.rgb).save(folder / f"{len(indices):06}.jpg", quality=95)
                indices.append(frame.index)
                size = frame.rgb.shape[:2]
        write_json(
            folder / "index.json", {"size": size, "source_frames": indices, "damage": video.damage}
        )

    status = path.stat()
    tag = hashlib.sha256(
        repr((path.resolve(), status.st_size, status.st_mtime_ns)).encode()
    ).hexdigest()
    folder = folder_made_once(cache_folder() / "frames" / tag[:16], extract)
    return folder, read_json(folder / "index.json")
