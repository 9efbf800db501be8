"""Finding each labelled frame's prediction, and refusing predictions that do not fit."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os.path import basename
from pathlib import Path

from ..errors import UserError, abridge
from ..io import rle
from ..io.files import read_json, reading
from ..io.predictions_file import LINES_FILE, read_results
from ..io.video_time import TIME_SLACK
from ..structures.dataset import Dataset
from ..structures.names import positions
from ..structures.result import FrameResult, Instance
from ..structures.tasks import OBJECTS, Record


def frame_name(record: Record) -> str:
    return f"{record['video']} frame {record['frame']} ({basename(record['file_name'])})"


def load_results(path: Path, dataset: Dataset) -> list[FrameResult]:
    """From a predictions file, its folder, or a standard COCO results file."""
    path = path / LINES_FILE if path.is_dir() else path
    with reading(path, "predictions"), open(path, encoding="utf-8-sig") as file:
        is_list = file.read(256).lstrip().startswith("[")
    return _coco_results(path, dataset) if is_list else list(read_results(path))


def _coco_results(path: Path, dataset: Dataset) -> list[FrameResult]:
    (names,) = dataset.classes_for(OBJECTS).values()
    labels = dict(zip(dataset.category_ids or range(1, len(names) + 1), names, strict=True))
    found: dict[object, list[Instance]] = {record["image_id"]: [] for record in dataset.records}
    if len(found) < len(dataset.records):
        raise UserError(f"{dataset.name} repeats image ids, so {path} cannot name its frames.")
    with reading(path, "COCO results"):
        for entry in read_json(path):
            for key, known in (("image_id", found), ("category_id", labels)):
                if entry[key] not in known:
                    raise UserError(f"{path} has {key} {entry[key]!r}, which {dataset.name} lacks.")
            mask = entry.get("segmentation")
            box = entry.get("bbox") or rle.bounds(
                rle.standardise(mask, *entry["segmentation"]["size"])
            )
            instance = Instance(
                rle.corners(box), labels[entry["category_id"]], entry["score"], mask
            )
            found[entry["image_id"]].append(instance)
    return [result_for(r, FrameResult(instances=found[r["image_id"]])) for r in dataset.records]


def result_for(record: Record, result: FrameResult) -> FrameResult:
    """Marks the result as that of the record's frame."""
    place = {key: record[key] for key in ("video", "frame", "image_id")}
    size = (record["height"], record["width"])
    return replace(result, size=size, file=basename(record["file_name"]), **place)


def pair(records: Sequence[Record], results: Iterable[FrameResult]) -> list[FrameResult]:
    """By `image_id`, which `evaluate` writes. Results with none go by video and frame number; else,
    for frames cut from a video, by time; else by file name.
    """
    by_id, by_frame, by_file = defaultdict(list), defaultdict(list), defaultdict(list)
    by_second: dict[tuple[str, int], FrameResult] = {}
    for result in results:
        video = str(result.video)
        by_frame[video, result.frame].append(result)
        by_file[result.file].append(result)
        if result.image_id is not None:  # With the rest, since two label files may count from 1.
            by_id[str(result.image_id), video, result.file].append(result)
        if result.time is not None:  # The first frame at or after each whole second stands for it.
            by_second.setdefault((video, math.floor(result.time + TIME_SLACK)), result)
    names = Counter(basename(record["file_name"]) for record in records)

    def candidates(record: Record) -> list[FrameResult]:
        key, name = (record["video"], record["frame"]), basename(record["file_name"])
        if exact := by_id.get((str(record["image_id"]), record["video"], name)):
            return exact
        if record.get("from_video") and key in by_second:
            return [by_second[key]]
        found = by_frame.get(key, [])
        if len(found) == 1 and found[0].file in (name, None):
            return found
        named = by_file.get(name, [])
        if len(named) > 1 or names[name] > 1:  # Then the folders must agree too.
            path = f"/{Path(record['file_name']).parent.as_posix()}/"
            named = [n for n in named if f"/{n.video}/" in path or n.video == key[0]]
        return named or found

    found = [candidates(record) for record in records]
    for fault, count in (("no prediction", 0), ("several predictions", 2)):
        if frames := [
            r for r, some in zip(records, found, strict=True) if min(len(some), 2) == count
        ]:
            shown = abridge(map(frame_name, frames), 3)
            raise UserError(f"{len(frames)} labelled frames have {fault}: {shown}.")
    return [some[0] for some in found]


def check_instances(
    record: Record, result: FrameResult, names: list[str] | None = None, masks: bool = False
) -> None:
    """Each instance has a sound box; with `names` a score and a label; with `masks` a fitting mask.

    Labels and masks are brought into the form that the metrics take.
    """
    size = (record["height"], record["width"])
    with reading(f"The prediction for {frame_name(record)}", "a prediction"):
        if result.size and result.size != size:
            raise ValueError(
                f"it is for {result.size[1]}x{result.size[0]}, not {size[1]}x{size[0]}"
            )
        if result.instances is None:
            raise KeyError("instances")
        for found in result.instances:
            numbers = [*found.box, found.score if names else 0]
            if len(numbers) != 5 or not all(map(math.isfinite, numbers)):
                raise ValueError(f"a box and its score are {numbers}")
            if names and found.label not in names:
                (index,) = positions([found.label], names)
                if index is None:
                    raise ValueError(f"the label {found.label!r} is not among {abridge(names, 20)}")
                found.label = names[index]
            if masks and not found.mask:
                raise KeyError("mask")
            found.mask = rle.standardise(found.mask, *size) if masks else found.mask
