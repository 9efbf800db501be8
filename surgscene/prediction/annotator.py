"""Running several models over one source, each at its own rate."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..data.video import Frame
from ..data.video_time import Clock
from ..modeling.stream import ClipStream
from ..predictions import Line, to_line
from ..predictor import Predictor


@dataclass
class Sample:
    """A frame that some model needs."""

    frame: Frame
    is_output: bool  # It gets a line and an overlay.
    ticks: int  # How many of the video model's frames it stands for.
    stored: Line | None = None  # Its line from an interrupted run.
    outputs: list[tuple[dict[str, Any], Any]] = field(default_factory=list)  # With their classes.
    held_boxes: list[Line] = field(default_factory=list)  # The video model's last, for the overlay.

    def line(self, video: str) -> Line:
        if self.stored:
            return self.stored
        frame = self.frame
        line: Line = {"video": video, "file": frame.file, "frame": frame.index}
        line |= {} if frame.time is None else {"time": round(frame.time, 4)}
        line |= {"height": frame.rgb.shape[0], "width": frame.rgb.shape[1]}
        for output, classes in self.outputs:
            part = to_line(output, classes)
            if "instances" in part:
                part["instances"][:0] = line.get("instances", [])
            line |= part
        return line


class Annotator:
    """At most one of the predictors is a video model."""

    def __init__(self, predictors: list[Predictor], fps: float | None) -> None:
        self.still = [p for p in predictors if p.model.task != "workflow"]
        self.video = next((p for p in predictors if p.model.task == "workflow"), None)
        self.fps = fps or (None if self.still or not self.video else self.video.model.fps)

    def sample(self, frames: Iterable[Frame]) -> Iterator[Sample]:
        """Images are all used, and are taken to be at the video model's rate."""
        output_clock = Clock(self.fps) if self.fps else None
        model_clock = Clock(self.video.model.fps) if self.video else None
        for frame in frames:
            if frame.time is None:
                yield Sample(frame, True, int(bool(model_clock)))
                continue
            is_output = not output_clock or output_clock.ticks(frame.time) > 0
            ticks = model_clock.ticks(frame.time) if model_clock else 0
            if is_output or ticks:
                frame.rgb  # noqa: B018  # Converted here, in the decoding thread.
                yield Sample(frame, is_output, ticks)

    def annotate(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """The samples that are output, in order, with their results."""
        for sample in self._with_workflow(self.video, samples) if self.video else samples:
            if sample.is_output and not sample.stored:
                sample.outputs[:0] = [
                    (model(sample.frame.rgb), model.classes) for model in self.still
                ]
            if sample.is_output:
                yield sample

    @staticmethod
    def _with_workflow(predictor: Predictor, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Between the video model's own frames, its last phase and step hold."""
        stream = ClipStream(predictor.inference)
        waiting: deque[Sample] = deque()
        results: deque[dict[str, Any]] = deque()
        latest: dict[str, Any] = {}

        def release() -> Iterator[Sample]:
            nonlocal latest
            while waiting and waiting[0].ticks <= len(results):
                sample = waiting.popleft()
                for _ in range(sample.ticks):
                    latest = results.popleft()
                held = {key: value for key, value in latest.items() if key != "instances"}
                sample.outputs.append((latest if sample.ticks else held, predictor.classes))
                if not sample.ticks and "instances" in latest:
                    sample.held_boxes = to_line(latest, predictor.classes)["instances"]
                yield sample

        for sample in samples:
            waiting.append(sample)
            item = predictor.prepare(sample.frame.rgb) if sample.ticks else {}
            for _ in range(sample.ticks):
                results.extend(stream.push(item))
            yield from release()
        results.extend(stream.finish())
        yield from release()
