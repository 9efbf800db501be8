"""From per-frame predictions to segments in time."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..evaluation.workflow import segments
from ..io.video_time import TIME_SLACK
from ..structures.result import FrameResult, Instance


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


class BoxHolder:
    """HCT's boxes come once a second, and stay in view for the rest of that second."""

    def __init__(self) -> None:
        self.held: list[Instance] = []
        self.second: int | None = None

    def in_view(self, result: FrameResult) -> list[Instance]:
        """Takes one video's results in order."""
        boxes = [item for item in result.found if item.task_scores and not item.mask]
        second = None if result.time is None else int(result.time + TIME_SLACK)
        if boxes or second is None or second != self.second:
            self.held, self.second = boxes, second
        return result.found if boxes else result.found + self.held


@dataclass
class Timeline:
    """One video's or folder's predictions, reduced to a few numbers per frame."""

    times: array = field(default_factory=lambda: array("d"))
    files: list[str] = field(default_factory=list)  # For images, whose `times` just count them.
    confidence: array = field(default_factory=lambda: array("d"))
    chances: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("d")))
    seen: dict[str, array] = field(default_factory=lambda: defaultdict(lambda: array("q")))
    _holder: BoxHolder = field(default_factory=BoxHolder)

    def add(self, result: FrameResult) -> None:
        for label in {item.label for item in self._holder.in_view(result)}:
            self.seen[label].append(len(self.times))
        sureness = [max(scores) for scores in result.task_scores.values()]
        self.confidence.append(min(sureness or [i.score for i in result.found], default=np.nan))
        self.files += [str(result.file)] if result.time is None else []
        self.times.append(len(self.times) if result.time is None else result.time)
        for task, scores in result.task_scores.items():
            self.chances[task].extend(scores)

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


def read_timelines(results: Iterable[FrameResult]) -> dict[str, Timeline]:
    timelines: dict[str, Timeline] = defaultdict(Timeline)
    for result in results:
        timelines[str(result.video)].add(result)
    return timelines
