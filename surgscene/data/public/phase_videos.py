"""Data sets of whole videos with phase labels: Cholec80, Cataract-101 and Cataract-1K."""

from bisect import bisect_right
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...io.files import reading
from ...io.images import natural_order
from ...structures.dataset import Dataset
from ...structures.names import distinct_names, positions
from ..frame_cache import Labeller, video_records
from ..records import noting_missing, require, require_videos
from ..tables import parse_seconds, read_table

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
_CATARACT_VIDEOS = {"cataract101": 101, "cataract1k": 56}  # With phase labels.


def read(root: Path, name: str, source: str, split: str) -> Dataset:
    folder = require(root / source / "videos", name).parent
    reader = {"cholec80": _cholec80, "cataract101": _cataract101, "cataract1k": _cataract1k}[source]
    phases, videos = reader(folder, split)
    dataset = Dataset(name, [], {"phase": phases})
    paths = [folder / "videos" / f"{video}.mp4" for video in videos]
    require_videos(paths, name)
    for path, (video, label) in zip(paths, videos.items(), strict=True):
        dataset.records += video_records(path, video, label, dataset.notes)
    if source in _CATARACT_VIDEOS:
        noting_missing(
            dataset, sum(n % 10 in _OF_TEN[split] for n in range(_CATARACT_VIDEOS[source]))
        )
    return dataset


def _from_starts(starts: list[tuple[int, int]]) -> Labeller:
    """Each (frame, phase) holds until the next."""
    frames, phases = zip(*sorted(starts), strict=True)
    return lambda _, frame: (
        {"phase": phases[bisect_right(frames, frame) - 1]} if frame >= frames[0] else {}
    )


def _phase_index(value: str, phases: list[str], path: Path, line: int) -> int:
    index = phases.index(value) if value in phases else positions([value], phases)[0]
    if index is None:
        raise UserError(f"Line {line} of {path} has the unknown phase {value!r}.")
    return index


def _share(videos: dict[str, Any], split: str) -> dict[str, Any]:
    ordered = sorted(videos, key=natural_order)
    return {
        video: videos[video] for index, video in enumerate(ordered) if index % 10 in _OF_TEN[split]
    }


def _cholec80(folder: Path, split: str) -> tuple[list[str], dict[str, Labeller]]:
    videos = {}
    paths = [folder / f"phase_annotations/video{n:02}-phase.txt" for n in _CHOLEC80_VIDEOS[split]]
    require_videos(paths, f"cholec80_{split}")
    for path in paths:
        with reading(path, "Cholec80 labels"):
            rows = read_table(path, ["frame", "phase"])
            starts = [
                (int(row["frame"]), _phase_index(row["phase"], CHOLEC80_PHASES, path, n))
                for n, row in rows
            ]
        videos[path.stem.removesuffix("-phase")] = _from_starts(starts)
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
            # In seconds, because case_4863's frames are counted at four times its video's rate.
            rows = read_table(path, ["comment", "sec", "endsec"])
            spans[path.parent.name] = [
                (parse_seconds(r["sec"]), parse_seconds(r["endsec"]), r["comment"]) for _, r in rows
            ]
    named = sorted({name for rows in spans.values() for *_, name in rows})
    phases = list(distinct_names(["Idle", *named]).values())
    indices = dict(zip(named, positions(named, phases), strict=True))

    def labeller(rows: list[tuple[float, float, str]]) -> Labeller:
        return lambda second, _: {
            "phase": next((indices[name] or 0 for a, b, name in rows if a <= second <= b), 0)
        }

    return phases, {video: labeller(rows) for video, rows in _share(spans, split).items()}
