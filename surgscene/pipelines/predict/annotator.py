"""Running several models over one source, each at its own rate."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from ...errors import UserError
from ...io.predictions_file import portable
from ...io.video import Frame
from ...io.video_time import Clock
from ...predictor import Predictor
from ...runtime.clip_stream import ClipStream
from ...structures.result import FrameResult


@dataclass
class Sample:
    """A frame that some model needs."""

    frame: Frame
    is_output: bool  # It gets a line and an overlay.
    ticks: int  # How many of the video model's frames it stands for.
    stored: FrameResult | None = None  # From an interrupted run.
    parts: list[FrameResult] = field(default_factory=list)  # Each model's.

    def result(self, video: str) -> FrameResult:
        if self.stored:
            return self.stored
        frame = self.frame
        time = None if frame.time is None else round(frame.time, 4)
        size = (frame.rgb.shape[0], frame.rgb.shape[1])
        result = FrameResult(size, video=video, file=frame.file, frame=frame.index, time=time)
        for part in self.parts:
            result.add(portable(part))
        return result


class Annotator:
    """At most one of the predictors is a video model."""

    def __init__(self, predictors: list[Predictor], fps: float | None) -> None:
        self.still = [p for p in predictors if not p.model.reads_clips]
        if len(self.still) < len(predictors) - 1:
            raise UserError("Give at most one video model: a frame has one phase.")
        self.video = next((p for p in predictors if p.model.reads_clips), None)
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
                sample.parts[:0] = [next(p.results([sample.frame.rgb])) for p in self.still]
            if sample.is_output:
                yield sample

    @staticmethod
    def _with_workflow(predictor: Predictor, samples: Iterable[Sample]) -> Iterator[Sample]:
        """Between the video model's own frames its scores hold. Its boxes are given once."""
        stream = ClipStream(predictor.inference)
        waiting: deque[Sample] = deque()
        results: deque[FrameResult] = deque()
        latest = FrameResult()

        def release() -> Iterator[Sample]:
            nonlocal latest
            while waiting and waiting[0].ticks <= len(results):
                sample = waiting.popleft()
                for _ in range(sample.ticks):
                    latest = results.popleft()
                if sample.is_output:
                    sample.parts.append(latest)
                    latest = replace(latest, instances=None)
                yield sample

        for sample in samples:
            waiting.append(sample)
            item = predictor.prepare(sample.frame.rgb) if sample.ticks else {}
            for _ in range(sample.ticks):
                results.extend(stream.push(item))
            yield from release()
        results.extend(stream.finish())
        yield from release()
