"""Data sets of whole videos with phase labels: Cholec80, Cataract-101 and Cataract-1K."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...dataset import Dataset, Record
from ...errors import UserError
from ...files import reading
from ...images import natural_order
from ..tables import read_table
from ..video import extract_frames
from .layout import frame_record, require

CHOLEC80_PHASES = [
    "Preparation",
    "CalotTriangleDissection",
    "ClippingCutting",
    "GallbladderDissection",
    "GallbladderPackaging",
    "CleaningCoagulation",
    "GallbladderRetraction",
]
SPLITS = {
    f"{source}_{split}": {"source": source, "split": split}
    for source in ("cholec80", "cataract101", "cataract1k")
    for split in ("train", "val", "test")
}
# Cholec80's usual 32, 8 and 40 videos. The cataract sets have no split: of every ten videos in
# order, seven train, one validates and two test.
_CHOLEC80_VIDEOS = {"train": range(1, 33), "val": range(33, 41), "test": range(41, 81)}
_OF_TEN = {"train": range(7), "val": range(7, 8), "test": range(8, 10)}

Labeller = Callable[[int, int], dict[str, int]]  # From a second and its source frame's index.


def video_records(path: Path, video: str, label: Labeller, notes: list[str]) -> list[Record]:
    """One record for each labelled second."""
    folder, index = extract_frames(path)
    notes += [index["damage"]] if index["damage"] else []
    return [
        frame_record(folder / f"{second:06}.jpg", video, second, index["size"])
        | labels
        | {"from_video": True}
        for second, frame in enumerate(index["source_frames"])
        if (labels := label(second, frame))
    ]


def read(root: Path, name: str, source: str, split: str) -> Dataset:
    folder = require(root / source / "videos", name).parent
    reader = {"cholec80": _cholec80, "cataract101": _cataract101, "cataract1k": _cataract1k}[source]
    phases, videos = reader(folder, split)
    dataset = Dataset(name, [], {"phase": phases})
    for video, label in videos.items():
        dataset.records += video_records(
            require(folder / "videos" / f"{video}.mp4", name), video, label, dataset.notes
        )
    return dataset


def _from_starts(starts: list[tuple[int, int]]) -> Labeller:
    """Each (frame, phase) holds until the next."""
    frames, phases = zip(*sorted(starts), strict=True)
    return lambda _, frame: (
        {"phase": phases[bisect_right(frames, frame) - 1]} if frame >= frames[0] else {}
    )


def _phase_index(value: str, phases: list[str], path: Path, line: int) -> int:
    if value not in phases:
        raise UserError(f"Line {line} of {path} has the unknown phase {value!r}.")
    return phases.index(value)


def _share(videos: dict[str, Any], split: str) -> dict[str, Any]:
    ordered = sorted(videos, key=natural_order)
    return {
        video: videos[video] for index, video in enumerate(ordered) if index % 10 in _OF_TEN[split]
    }


def _cholec80(folder: Path, split: str) -> tuple[list[str], dict[str, Labeller]]:
    videos = {}
    for number in _CHOLEC80_VIDEOS[split]:
        path = require(
            folder / "phase_annotations" / f"video{number:02}-phase.txt", f"cholec80_{split}"
        )
        with reading(path, "Cholec80 labels"):
            rows = read_table(path, ["frame", "phase"])
            starts = [
                (int(row["frame"]), _phase_index(row["phase"], CHOLEC80_PHASES, path, n))
                for n, row in rows
            ]
        videos[f"video{number:02}"] = _from_starts(starts)
    return CHOLEC80_PHASES, videos


def _cataract101(folder: Path, split: str) -> tuple[list[str], dict[str, Labeller]]:
    meanings = {
        row["phase"]: row["meaning"]
        for _, row in read_table(folder / "phases.csv", ["phase", "meaning"])
    }
    path, starts = folder / "annotations.csv", defaultdict(list)
    with reading(path, "Cataract-101 labels"):
        for line, row in read_table(path, ["videoid", "frameno", "phase"]):
            phase = _phase_index(row["phase"], list(meanings), path, line)
            starts[f"case_{row['videoid']}"].append((int(row["frameno"]), phase))
    return list(meanings.values()), {
        video: _from_starts(s) for video, s in _share(starts, split).items()
    }


def _cataract1k(folder: Path, split: str) -> tuple[list[str], dict[str, Labeller]]:
    spans = {}
    for path in folder.glob("annotations/case_*/case_*_annotations_phases.csv"):
        with reading(path, "Cataract-1K labels"):
            rows = read_table(path, ["comment", "frame", "endframe"])
            spans[path.parent.name] = [
                (int(r["frame"]), int(r["endframe"]), r["comment"]) for _, r in rows
            ]
    phases = ["Idle", *sorted({name for rows in spans.values() for *_, name in rows} - {"Idle"})]

    def labeller(rows: list[tuple[int, int, str]]) -> Labeller:
        return lambda _, frame: {
            "phase": next((phases.index(n) for a, b, n in rows if a <= frame <= b), 0)
        }

    return phases, {video: labeller(rows) for video, rows in _share(spans, split).items()}
