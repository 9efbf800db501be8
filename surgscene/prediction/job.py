"""The job itself: which frames are still to do, and where their results go."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import takewhile
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from tqdm import tqdm

from ..data.video import Frame
from ..errors import Interrupted, UserError
from ..files import write_json
from ..predictions import LINES_FILE, RUN_FILE, Line, describe_run, dump_line, read_run
from ..predictor import Predictor
from ..signals import StopRequest
from ..visualization.overlay import draw_overlay
from .annotator import Annotator, Sample
from .coco_export import CocoExport
from .overlay_files import OverlayWriter
from .sources import Source, find_sources
from .threads import in_background, newest, read_ahead

Draw = Callable[[np.ndarray, Line, dict[str, list[str]]], np.ndarray]


class PredictionJob:
    """`models` names each predictor's weights: `model`, and a `fingerprint` to resume by."""

    def __init__(
        self,
        predictors: list[Predictor],
        models: list[dict[str, Any]],
        folder: Path,
        fps: float | None = None,
        coco: bool = False,
        draw: Draw = draw_overlay,
    ) -> None:
        if sum(predictor.model.task == "workflow" for predictor in predictors) > 1:
            raise UserError("Give at most one video model: a frame has one phase.")
        self.annotator, self.folder, self.draw = Annotator(predictors, fps), folder, draw
        described = [
            model | {"task": p.model.task, "classes": p.classes, "threshold": p.model.threshold}
            for p, model in zip(predictors, models, strict=True)
        ]
        self.run = describe_run(described, fps=self.annotator.fps, coco=coco, sources={})
        self.export = CocoExport(folder) if coco else None

    def predict(self, inputs: Sequence[str], resume: bool = False) -> list[str]:
        """Does every input that can be read, and gives the faults of the others."""
        sources, faults = find_sources(inputs, self.folder)
        if not sources:
            raise UserError(" ".join(faults))
        self._begin(sources, resume)
        with StopRequest() as stop, open(self.folder / LINES_FILE, "a") as lines:
            for source in sources:
                self._predict_source(source, lines, stop)
                faults += source.faults
                if stop.signal and not source.address:  # A live source has no other end.
                    raise Interrupted(
                        f"Stopped. {self.folder} keeps what was done; go on with --resume.",
                        stop.signal,
                    )
                stop.signal = 0
        if self.export:
            self.export.finish(self.run["classes"])
        return faults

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
            with open(path, "rb+") as file:  # A kill may have cut the last line.
                file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
        known = self.run["sources"]
        for source in sources:
            while source.address and source.name in known:
                source.name += "+"
            size = source.file.stat().st_size if source.file else None
            if known.setdefault(source.name, {"bytes": size, "finished": False})["bytes"] != size:
                raise UserError(
                    f"{source.file or source.name} is not the input that {self.folder} has as "
                    f"{source.name}."
                )
        write_json(self.folder / RUN_FILE, self.run)
        self.resumed = path.exists() and path.stat().st_size > 0

    def _predict_source(self, source: Source, lines: TextIO, stop: StopRequest) -> None:
        state = self.run["sources"][source.name]
        if state["finished"] and source.file:
            source.faults += state["faults"]
            return
        frames: Iterable[Frame] = takewhile(lambda _: not stop.signal, source.frames())
        samples = self.annotator.sample(newest(frames) if source.address else frames)
        samples = samples if source.address else read_ahead(samples)
        overlay = OverlayWriter(self.folder, source.name)

        def write(sample: Sample) -> None:
            line = sample.line(source.name)
            if not (sample.stored and source.images):
                drawn = line | {"instances": line.get("instances", []) + sample.held_boxes}
                picture = self.draw(sample.frame.rgb, drawn, self.run["classes"])
                rate = min(source.rate, self.annotator.fps or source.rate)
                overlay.write(sample.frame, picture, rate)
            if not sample.stored:
                if self.export:
                    self.export.add_frame(line, sample.frame.rgb)
                lines.write(dump_line(line))
                lines.flush()

        bar = tqdm(
            desc=source.name, unit=" images" if source.images else " s", delay=2, leave=False
        )
        with closing(overlay), in_background(write) as submit, bar:
            for sample in self.annotator.annotate(self._recall(samples, source)):
                # Past the stop, a model that looks ahead would see a false future.
                if stop.signal and not source.address:
                    break
                submit(sample)
                bar.total = len(source.images) or (source.duration and round(source.duration))
                bar.update(1 if sample.frame.time is None else int(sample.frame.time) - bar.n)
        state |= {
            "finished": not stop.signal or bool(source.address),
            "faults": source.faults,
            "duration": source.duration,
        }
        write_json(self.folder / RUN_FILE, self.run)

    def _recall(self, samples: Iterable[Sample], source: Source) -> Iterator[Sample]:
        """Attaches the lines that an earlier run wrote. The overlay is drawn again from them."""
        if not self.resumed:
            yield from samples
            return
        offsets, offset, last_time = {}, 0, 0.0
        with open(self.folder / LINES_FILE, "rb") as file:
            for text in file:
                line = json.loads(text)
                if line["video"] == source.name:
                    offsets[line["file"] if source.images else line["frame"]] = offset
                    last_time = line.get("time", 0)
                offset += len(text)
            video = self.annotator.video
            memory = 2 * video.model.network.trunk.frames / video.model.fps if video else 0
            for sample in samples:
                frame = sample.frame
                key = frame.file if source.images else frame.index
                if sample.is_output and key in offsets:
                    file.seek(offsets[key])
                    sample.stored = json.loads(file.readline())
                if frame.time is not None and frame.time < last_time - memory:
                    sample.ticks = 0  # No clip that is still to do reaches back this far.
                yield sample


def _settings(run: dict[str, Any]) -> Any:
    return (
        run.get("fps"),
        run.get("coco"),
        [(m.get("fingerprint"), m.get("threshold")) for m in run["models"]],
    )
