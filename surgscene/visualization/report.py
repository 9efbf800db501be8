"""timeline.csv and report.html, from a folder of predictions."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from jinja2 import Environment, PackageLoader

from ..io.files import atomic_write
from ..io.predictions_file import LINES_FILE, read_results
from ..structures.tasks import FRAME_TASKS, Classes, among, object_names
from .overlay_files import overlay_path
from .style import class_colour, clock_time, is_background
from .tables import write_csv
from .timeline import Segment, Smoothing, Timeline, read_timelines

_COLUMNS = ["video", "task", "label", "start", "end", "duration", "confidence", "smoothing"]
_MOMENTS = 10
_MOMENT_SPACING = 3.0  # Seconds.


class Lane(NamedTuple):
    title: str
    is_task: bool  # A ribbon of phases or steps; otherwise one object's presence.
    segments: list[tuple[Segment, str]]  # Each with its colour.


def write_report(folder: Path, run: dict[str, Any], smooth: Smoothing) -> None:
    rows: list[list[Any]] = [_COLUMNS]
    sections = []
    for video, timeline in read_timelines(read_results(folder / LINES_FILE)).items():
        edges = timeline.edges(run["sources"][video].get("duration"))
        lanes = list(_lanes(timeline, edges, run["classes"], smooth))
        sections.append(_section(video, timeline, edges[-1], lanes))
        for lane in lanes:
            for (label, start, end, confidence), _ in lane.segments if lane.is_task else []:
                numbers = [round(float(x), 3) for x in (start, end, end - start, confidence)]
                rows.append([video, lane.title, label, *numbers, str(smooth)])
    write_csv(folder / "timeline.csv", rows)

    environment = Environment(
        loader=PackageLoader("surgscene.visualization", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock_time
    page = environment.get_template("report.html").render(
        sections=sections, run=run, smoothing=among(FRAME_TASKS, run["classes"]) and str(smooth)
    )
    with atomic_write(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _lanes(
    timeline: Timeline, edges: np.ndarray, classes: Classes, smooth: Smoothing
) -> Iterator[Lane]:
    def coloured(segments: list[Segment], names: list[str]) -> list[tuple[Segment, str]]:
        return [(s, "#" + bytes(class_colour(names.index(s.label))).hex()) for s in segments]

    for task in list(timeline.chances):
        segments = timeline.task_segments(task, classes[task], edges, smooth)
        yield Lane(task, True, coloured(segments, classes[task]))
    objects = object_names(classes)
    for name in objects:
        if not is_background(name, classes):
            yield Lane(name, False, coloured(timeline.presence(name, edges), objects))


def _section(video: str, timeline: Timeline, length: float, lanes: list[Lane]) -> dict[str, Any]:
    def link(image: str | None) -> str:
        return quote(overlay_path(video, image).as_posix(), errors="surrogateescape")

    totals: dict[tuple[str, str, str], float] = defaultdict(float)
    for lane in lanes:
        for (label, start, end, _), colour in lane.segments:
            totals[lane.title if lane.is_task else "in view", label, colour] += end - start
    moments = [
        {"time": timeline.times[i], "confidence": timeline.confidence[i]}
        | ({"file": timeline.files[i], "link": link(timeline.files[i])} if timeline.files else {})
        for i in timeline.least_confident(_MOMENTS, 0 if timeline.files else _MOMENT_SPACING)
    ]
    return {
        "name": video,
        "video": None if timeline.files else link(None),
        "length": length,
        "lanes": lanes,
        "totals": totals,
        "moments": moments,
    }
