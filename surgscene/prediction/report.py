"""timeline.csv and report.html, from a folder of predictions."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader

from ..files import atomic_write
from ..predictions import LINES_FILE, read_lines
from ..visualization.style import class_colour, clock_time, object_names
from ..visualization.tables import write_csv
from .overlay_files import overlay_path
from .timeline import TASKS, Segment, Smoothing, Track, read_tracks

_MOMENTS = 10
_MOMENT_SPACING = 3.0  # Seconds.


def write_report(folder: Path, run: dict[str, Any], smooth: Smoothing) -> None:
    rows: list[list[Any]] = [
        ["video", "task", "label", "start", "end", "duration", "confidence", "smoothing"]
    ]
    sections = []
    for video, track in read_tracks(read_lines(folder / LINES_FILE)).items():
        edges = track.edges(run["sources"][video].get("duration"))
        lanes = {
            task: (
                track.task_segments(task, run["classes"][task], edges, smooth),
                run["classes"][task],
            )
            for task in TASKS
            if track.chances[task]
        }
        rows += [
            [
                video,
                task,
                s.label,
                *(round(float(x), 3) for x in (s.start, s.end, s.end - s.start, s.confidence)),
                str(smooth),
            ]
            for task, (found, _) in lanes.items()
            for s in found
        ]
        names = object_names(run["classes"])
        objects = [
            (name, track.presence(name, edges), names)
            for name in names
            if not name.startswith("background")
        ]
        sections.append(
            _section(
                video, track, edges[-1], [(task, *lane) for task, lane in lanes.items()], objects
            )
        )
    write_csv(folder / "timeline.csv", rows)

    environment = Environment(
        loader=PackageLoader("surgscene.prediction", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = clock_time
    page = environment.get_template("report.html").render(
        sections=sections, run=run, smoothing=str(smooth)
    )
    with atomic_write(folder / "report.html") as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _section(
    video: str, track: Track, length: float, *groups: list[tuple[str, list[Segment], list[str]]]
) -> dict[str, Any]:
    def colour(label: str, names: list[str]) -> str:
        return "#{:02x}{:02x}{:02x}".format(*class_colour(names.index(label)))

    def link(image: str | None) -> str:
        return quote(overlay_path(video, image).as_posix(), errors="surrogateescape")

    lanes, totals = [], defaultdict(float)  # type: ignore[var-annotated]
    for is_task, group in zip((True, False), groups, strict=True):
        for title, found, names in group:
            lanes.append(
                {
                    "title": title,
                    "is_task": is_task,
                    "segments": [(s, colour(s.label, names)) for s in found],
                }
            )
            for s in found:
                totals[title if is_task else "in view", s.label, colour(s.label, names)] += (
                    s.end - s.start
                )
    moments = [
        {"time": track.times[i], "confidence": track.confidence[i]}
        | ({"file": track.files[i], "link": link(track.files[i])} if track.files else {})
        for i in track.least_confident(_MOMENTS, 0 if track.files else _MOMENT_SPACING)
    ]
    return {
        "name": video,
        "video": None if track.files else link(None),
        "length": length,
        "lanes": lanes,
        "totals": totals,
        "moments": moments,
    }
