"""From per-frame predictions to segments in time."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..data.video_time import TIME_SLACK
from ..evaluation.workflow import segments
from ..predictions import Line

TASKS = ("phase", "step")


class Segment(NamedTuple):
    label: str
    start: float  # Seconds.
    end: float
    confidence: float


@dataclass
class Smoothing:
    """A moving mean of the probabilities over `seconds`.

    "online" uses only the past, as a live system must; "offline" is centred and uses the future.
    """

    mode: str = "none"
    seconds: float = 15.0

    def __str__(self) -> str:
        return "none" if self.mode == "none" else f"{self.mode} {self.seconds:g} s"

    def __call__(self, times: np.ndarray, chances: np.ndarray) -> np.ndarray:
        if self.mode == "none":
            return chances
        ahead = self.seconds / 2 if self.mode == "offline" else 0
        first = np.searchsorted(times, times + ahead - self.seconds, "left")
        last = np.searchsorted(times, times + ahead, "right")
        sums = np.vstack([np.zeros(chances.shape[1]), chances.cumsum(0)])
        return (sums[last] - sums[first]) / (last - first)[:, None]


@dataclass
class Track:
    """One video's or folder's predictions, reduced to a few numbers per frame."""

    times: array = field(default_factory=lambda: array("d"))
    files: list[str] = field(default_factory=list)  # For images, whose `times` just count them.
    confidence: array = field(default_factory=lambda: array("d"))
    chances: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("d")))
    seen: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("q")))
    _held: set[str] = field(default_factory=set)

    def add(self, line: Line) -> None:
        found = line.get("instances", [])
        boxes = {item["label"] for item in found if "instrument" in item}
        # HCT's boxes come once a second, and hold until its next frame.
        time = line.get("time", len(self.times))
        if boxes or not self.times or int(time + TIME_SLACK) != int(self.times[-1] + TIME_SLACK):
            self._held = boxes
        for label in self._held | {item["label"] for item in found}:
            self.seen[label].append(len(self.times))
        sureness = [max(line[task]) for task in TASKS if task in line]
        self.confidence.append(min(sureness or [item["score"] for item in found], default=np.nan))
        self.times.append(time)
        self.files += [] if "time" in line else [line["file"]]
        for task in TASKS:
            self.chances[task].extend(line.get(task, []))

    def edges(self, duration: float | None) -> np.ndarray:
        """[frames + 1]: a frame lasts until the next, and the last one a usual step."""
        times = np.array(self.times)
        end = times[-1] + (np.median(np.diff(times)) if len(times) > 1 else 1)
        return np.r_[times, min(end, duration) if duration and duration > times[-1] else end]

    def task_segments(
        self, task: str, names: list[str], edges: np.ndarray, smooth: Smoothing
    ) -> list[Segment]:
        chances = smooth(edges[:-1], np.array(self.chances[task]).reshape(len(self.times), -1))
        return [
            Segment(names[label], edges[start], edges[end], chances[start:end, label].mean())
            for label, start, end in zip(*segments(chances.argmax(1)), strict=True)
        ]

    def presence(self, label: str, edges: np.ndarray) -> list[Segment]:
        present = np.zeros(len(self.times), bool)
        present[np.array(self.seen[label], int)] = True
        return [
            Segment(label, edges[a], edges[b], 1)
            for on, a, b in zip(*segments(present), strict=True)
            if on
        ]

    def least_confident(self, count: int, spacing: float) -> list[int]:
        """Frames at least `spacing` apart, so that one hard scene does not fill the list."""
        chosen: list[int] = []
        for index in np.argsort(self.confidence)[: int(np.isfinite(self.confidence).sum())]:
            if len(chosen) < count and all(
                abs(self.times[index] - self.times[other]) >= spacing for other in chosen
            ):
                chosen.append(int(index))
        return chosen


def read_tracks(lines: Iterable[Line]) -> dict[str, Track]:
    tracks: dict[str, Track] = defaultdict(Track)
    for line in lines:
        tracks[line["video"]].add(line)
    return tracks
