"""A lab's own labels: a folder in one of the layouts that annotation tools write."""

from collections import Counter
from pathlib import Path

from ...errors import UserError, abridge, suggest
from ...io.files import PathLike
from ...io.images import natural_order
from ...structures.dataset import Dataset
from . import coco, labelme, mask_folders, phase_table
from .splits import choose_videos

LAYOUTS = {"coco": coco, "labelme": labelme, "masks": mask_folders, "table": phase_table}


def read_folder(folder: PathLike, layout: str | None = None) -> Dataset:
    """All of it. Records have `split` where the folder itself names one."""
    folder = Path(folder).absolute()
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder.")
    if layout and layout not in LAYOUTS:
        raise UserError(f"There is no layout {layout!r}. {suggest(layout, LAYOUTS)}")
    found = {
        name: reader.find(folder) for name, reader in LAYOUTS.items() if layout in (None, name)
    }
    found = {name: files for name, files in found.items() if files}
    if not found:
        raise UserError(
            f"{folder} holds no labels in a known layout: a COCO file, LabelMe files, a folder of "
            "masks beside the frames, or a CSV table with video, start, end and phase."
        )
    if len(found) > 1:
        ways = " and as ".join(
            f"{name} ({files[0].relative_to(folder)})" for name, files in found.items()
        )
        raise UserError(
            f"{folder} can be read as {ways}. Choose with --layout {' or --layout '.join(found)}."
        )
    ((layout, files),) = found.items()
    dataset = LAYOUTS[layout].read(folder, files)
    times = Counter((record["file_name"], record.get("split")) for record in dataset.records)
    if twice := [frame for (frame, _), count in times.items() if count > 1]:
        raise UserError(f"{folder} has more than one set of labels for {abridge(twice, 3)}.")
    dataset.records.sort(key=lambda record: (natural_order(record["video"]), record["frame"]))
    dataset.notes.insert(
        0,
        f"Read {folder} as {layout}: {len(dataset.records)} frames of {len(dataset.videos())} "
        "videos.",
    )
    return dataset


def load_folder(folder: str, videos: list[str], part: str, layout: str | None = None) -> Dataset:
    """One part of a split, as a config names it."""
    return choose_videos(read_folder(folder, layout), list(videos), part)
