"""COCO files from CVAT or Label Studio, with their frames somewhere in the folder."""

from collections import defaultdict
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from ...errors import UserError
from ...io.files import read_labels, reading
from ...io.images import IMAGE_SUFFIXES, image_size, list_files
from ...structures.dataset import Dataset
from ...structures.names import distinct_names, name_key
from ...structures.tasks import Record
from ..coco import read_coco
from .splits import name_videos, named_split, own_record


def json_files_with(folder: Path, *keys: str) -> list[Path]:
    """Without parsing, so that a broken label file is reported and not passed over."""

    def has_keys(path: Path) -> bool:
        with reading(path, "JSON"):
            content = read_labels(path).replace(b"\0", b"")
        return all(f'"{key}"'.encode() in content for key in keys)

    return [path for path in list_files(folder, {".json"}) if has_keys(path)]


def find(folder: Path) -> list[Path]:
    return json_files_with(folder, "images", "file_name")


class FrameFinder:
    """Finds a frame from a path that was written on another machine."""

    def __init__(self, folder: Path) -> None:
        self.by_name = defaultdict(list)
        for path in list_files(folder, IMAGE_SUFFIXES):
            self.by_name[name_key(path.name)].append(path)

    def __call__(self, written: str, label_file: Path) -> Path:
        parts = PurePosixPath(written.replace("\\", "/")).parts
        found = self.by_name[name_key(parts[-1])] or self.by_name[name_key(unquote(parts[-1]))]

        def likeness(path: Path) -> tuple[int, ...]:
            shared_end = [a == b for a, b in zip(path.parts[::-1], parts[::-1], strict=False)]
            shared_folders = set(path.parent.parts) & set(label_file.parent.parts)
            same_split = named_split(Path(*path.parts[-3:-1])) == named_split(Path(label_file.name))
            return [*shared_end, False].index(False), len(shared_folders), same_split

        best = sorted(found, key=likeness, reverse=True)
        if len(best) > 1 and likeness(best[0]) == likeness(best[1]):
            raise UserError(f"{label_file} names {written}, which may be {best[0]} or {best[1]}.")
        # A frame that is not found is reported by the checks.
        return best[0] if best else label_file.parent / parts[-1]


def read(folder: Path, files: list[Path]) -> Dataset:
    finder = FrameFinder(folder)

    def record_of(path: Path, image: dict[str, Any]) -> Record:
        frame = finder(image["file_name"], path)
        size = (image["height"], image["width"]) if image.get("height") else image_size(frame)
        return own_record(frame, size, named_split(path.relative_to(folder)), image.get("video_id"))

    parts = [read_coco(path, folder.name, partial(record_of, path)) for path in files]
    names = list(
        distinct_names(name for part in parts for name in part.classes["instances"]).values()
    )
    records = [
        record for part in parts for record in part.with_classes({"instances": names}).records
    ]
    as_written = len(parts) == 1 and parts[0].classes["instances"] == names
    dataset = Dataset(
        folder.name, records, {"instances": names}, parts[0].category_ids if as_written else []
    )
    name_videos(dataset, folder)
    return dataset
