"""The job itself: which frames are still to do, and where their results go."""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from av import FFmpegError
from tqdm import tqdm

from ...errors import Interrupted, UserError
from ...io.files import write_json
from ...io.predictions_file import LINES_FILE, RUN_FILE, describe_run, read_run, to_line
from ...io.signals import StopRequest
from ...io.video import Frame
from ...predictor import Predictor
from ...structures.result import FrameResult
from ...structures.tasks import Classes
from ...visualization.overlay import draw_overlay
from ...visualization.overlay_files import OverlayWriter
from ...visualization.timeline import BoxHolder
from .annotator import Annotator, Sample
from .coco_export import CocoExport
from .earlier_run import EarlierRun
from .sources import Inputs, Source, find_sources
from .threads import in_background, newest, read_ahead

Draw = Callable[[np.ndarray, FrameResult, Classes], np.ndarray]


class PredictionJob:
    """`models` names each predictor's weights: `model`, and a `fingerprint` to resume by.

    The caller holds the folder's lock.
    """

    def __init__(
        self,
        predictors: list[Predictor],
        models: list[dict[str, Any]],
        folder: Path,
        fps: float | None = None,
        coco: bool = False,
        draw: Draw = draw_overlay,
    ) -> None:
        self.annotator, self.folder, self.draw = Annotator(predictors, fps), folder, draw
        described = [
            model
            | {"task": p.model.tasks.name, "classes": p.classes, "threshold": p.model.threshold}
            for p, model in zip(predictors, models, strict=True)
        ]
        self.run = describe_run(described, fps=self.annotator.fps, coco=coco, sources={})
        self.export = CocoExport(folder) if coco else None

    def predict(self, inputs: Sequence[str], resume: bool = False) -> Inputs:
        """Does every input that can be read. Gives the faults and notes of them all."""
        found = find_sources(inputs, self.folder)
        if not found.sources:
            raise UserError(" ".join(found.faults + found.notes))
        self._begin(found.sources, resume)
        with StopRequest() as stop, open(self.folder / LINES_FILE, "a") as lines:
            for source in found.sources:
                self._predict_source(source, lines, stop)
                found.faults += source.faults
                found.notes += source.notes
                if stop.signal and not source.is_live:  # A live source has no other end.
                    raise Interrupted(
                        f"Stopped. {self.folder} keeps what was done; go on with --resume.",
                        stop.signal,
                    )
                stop.signal = 0
        if self.export:
            self.export.finish(self.run["classes"])
        return found

    def _begin(self, sources: list[Source], resume: bool) -> None:
        earlier, path = read_run(self.folder), self.folder / LINES_FILE
        if path.exists() and path.stat().st_size:
            if not resume:
                raise UserError(
                    f"{self.folder} holds earlier predictions. Go on with --resume, or choose "
                    "another folder."
                )
            if not earlier or _settings(earlier) != _settings(self.run):
                raise UserError(
                    f"The predictions in {self.folder} came from other models or settings, so they "
                    "cannot go on."
                )
            self.run["sources"] = earlier["sources"]
        self.earlier = EarlierRun(self.folder, self.run["sources"])
        self.earlier.assign_names(sources)
        for source in sources:
            if source.name not in self.earlier.files:  # It may have been mended since it failed.
                self.run["sources"][source.name] = {"finished": False}
        write_json(self.folder / RUN_FILE, self.run)

    def _predict_source(self, source: Source, lines: TextIO, stop: StopRequest) -> None:
        state = self.run["sources"][source.name]
        # A download that broke off may get further this time.
        if (
            state["finished"]
            and (isinstance(source.address, Path) or not state["faults"])
            and source.file
        ):
            source.faults, source.notes = state["faults"], state.get("notes", [])
            return
        frames: Iterable[Frame] = takewhile(lambda _: not stop.signal, source.frames())
        samples = self.annotator.sample(newest(frames) if source.is_live else frames)
        samples = samples if source.is_live else read_ahead(samples)
        overlay, holder = OverlayWriter(self.folder, source.name), BoxHolder()

        def write(sample: Sample) -> None:
            result = sample.result(source.name)
            shown = replace(result, instances=holder.in_view(result))
            if not (sample.stored and source.images):
                picture = self.draw(sample.frame.rgb, shown, self.run["classes"])
                rate = min(source.rate, self.annotator.fps or source.rate)
                overlay.write(sample.frame, picture, rate)
            if not sample.stored:
                if self.export:
                    self.export.add_frame(result, sample.frame.rgb)
                lines.write(to_line(result))
                lines.flush()

        bar = tqdm(
            desc=source.name, unit=" images" if source.images else " s", delay=2, leave=False
        )
        try:
            with closing(overlay), in_background(write) as submit, bar:
                for sample in self.annotator.annotate(self._recall(samples, source)):
                    # Past the stop, a model that looks ahead would see a false future.
                    if stop.signal and not source.is_live:
                        break
                    submit(sample)
                    bar.total = len(source.images) or (source.duration and round(source.duration))
                    bar.update(1 if sample.frame.time is None else int(sample.frame.time) - bar.n)
        except (FFmpegError, OSError) as error:
            # A picture that cannot be converted or encoded, or a name that is too long to write.
            if isinstance(error, OSError) and error.errno != errno.ENAMETOOLONG:
                raise
            source.add_fault(error)
        state |= {
            "finished": not stop.signal or source.is_live,
            "faults": source.faults,
            "notes": source.notes,
            "duration": source.duration,
        }
        write_json(self.folder / RUN_FILE, self.run)

    def _recall(self, samples: Iterable[Sample], source: Source) -> Iterator[Sample]:
        """Attaches the lines that an earlier run wrote. The overlay is drawn again from them."""
        video, last_time = self.annotator.video, self.earlier.last_time.get(source.name, 0.0)
        memory = 2 * video.model.network.trunk.frames / video.model.fps if video else 0
        for sample in samples:
            frame = sample.frame
            past = frame.time is not None and frame.time < last_time
            if sample.is_output or past:
                sample.stored = self.earlier.result(
                    source.name, frame.file if source.images else frame.index
                )
            if past:  # Lines stay in order, even if an earlier release chose other frames.
                sample.is_output = sample.stored is not None
            if frame.time is not None and frame.time < last_time - memory:
                sample.ticks = 0  # No clip that is still to do reaches back this far.
            yield sample


def _settings(run: dict[str, Any]) -> Any:
    return (
        run.get("fps"),
        run.get("coco"),
        [(m.get("fingerprint"), m.get("threshold")) for m in run["models"]],
    )
