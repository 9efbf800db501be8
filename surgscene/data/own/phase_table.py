"""Videos, and a table of video, start, end, phase and maybe step."""

from collections import defaultdict
from functools import partial
from itertools import combinations
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from ...errors import UserError, abridge, suggest
from ...io.files import reading
from ...io.images import list_files
from ...io.video import VIDEO_SUFFIXES
from ...structures.dataset import Dataset
from ...structures.names import class_key, distinct_names, name_key
from ...structures.tasks import FRAME_TASKS
from ..frame_cache import extract_frames, video_records
from ..tables import parse_seconds, read_table
from .splits import named_split

COLUMNS = ["video", "start", "end", "phase"]
_LATE_END = 2.0  # Seconds by which a span may outlast its video, as rounded times do.


class Span(NamedTuple):
    start: float
    end: float  # Exclusive.
    name: str
    where: str


def find(folder: Path) -> list[Path]:
    tables = [path for path in list_files(folder, {".csv", ".tsv"}) if path.name != "classes.csv"]
    return tables if list_files(folder, VIDEO_SUFFIXES) else []


def read(folder: Path, files: list[Path]) -> Dataset:
    videos = _video_files(folder)
    spans: dict[str, dict[Path, list[Span]]] = defaultdict(lambda: defaultdict(list))
    splits: dict[Path, str | None] = {}
    for path in files:
        for line, row in read_table(path, COLUMNS):
            where = f"line {line} of {path}"
            name = name_key(PureWindowsPath(row["video"]).name)
            if name not in videos:
                raise UserError(
                    f"The video {row['video']!r} in {where} is not in {folder}. "
                    f"{suggest(name, videos)}"
                )
            with reading(f"Line {line} of {path}", "a time span"):
                start, end = parse_seconds(row["start"]), parse_seconds(row["end"])
                if end <= start:
                    raise ValueError(f"it ends at {row['end']}, which is not after {row['start']}")
            splits[videos[name]] = named_split(
                path.relative_to(folder), videos[name].parent.relative_to(folder)
            )
            for task in (task.name for task in FRAME_TASKS):
                if row.get(task):
                    spans[task][videos[name]].append(Span(start, end, row[task], where))
    if not spans:
        raise UserError(f"{abridge(files)} has no labelled row.")

    dataset = Dataset(folder.name, [], {task: _class_names(spans[task]) for task in sorted(spans)})
    for video, split in splits.items():
        mine = {task: spans[task][video] for task in dataset.classes}
        _check_spans(mine, video)
        records = video_records(
            video, video.stem, partial(_labels_at, mine, dataset.classes), dataset.notes
        )
        dataset.records += [record | ({"split": split} if split else {}) for record in records]
    if unused := sorted(set(videos.values()) - set(splits)):
        dataset.notes.append(f"The table has no row for {abridge(path.name for path in unused)}.")
    return dataset


def _video_files(folder: Path) -> dict[str, Path]:
    """By name, with and without the extension."""
    videos: dict[str, Path] = {}
    for path in list_files(folder, VIDEO_SUFFIXES):
        if (other := videos.setdefault(name_key(path.stem), path)) != path:
            raise UserError(f"Two videos have the same name: {other} and {path}.")
        videos[name_key(path.name)] = path
    return videos


def _class_names(by_video: dict[Path, list[Span]]) -> list[str]:
    """In the order in which they first occur."""
    ordered = sorted(span for spans in by_video.values() for span in spans)
    return list(distinct_names(span.name for span in ordered).values())


def _check_spans(by_task: dict[str, list[Span]], video: Path) -> None:
    duration = extract_frames(video)[1]["duration"]  # A header may lack it, or be wrong.
    for task, spans in by_task.items():
        for span in spans:
            if span.end > duration + _LATE_END:
                raise UserError(
                    f"The span in {span.where} ends at {span.end:g} s, but {video.name} lasts "
                    f"{duration:.1f} s. Times are seconds, m:ss or h:mm:ss, not frame numbers."
                )
        for first, second in combinations(sorted(spans), 2):
            if second.start < first.end and class_key(first.name) != class_key(second.name):
                raise UserError(f"The {task}s in {first.where} and {second.where} overlap.")


def _labels_at(
    by_task: dict[str, list[Span]], classes: dict[str, list[str]], second: int, _frame: int
) -> dict[str, int]:
    return {
        task: [class_key(name) for name in classes[task]].index(class_key(span.name))
        for task, spans in by_task.items()
        for span in spans
        if span.start <= second < span.end
    }
