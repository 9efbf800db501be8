"""Which frames belong to one video, and which videos to which split."""

import hashlib
import re
from collections import Counter
from pathlib import Path

from ...errors import UserError, abridge
from ...io.files import read_json
from ...io.images import natural_order, trailing_number
from ...structures.dataset import Dataset
from ...structures.tasks import Record
from ..records import frame_record

SPLIT_FILE = "split.json"
PARTS = ("train", "val", "test")
_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
}
_GENERIC_FOLDERS = {
    "images",
    "image",
    "imgs",
    "img",
    "frames",
    "default",
    "data",
    "jpegimages",
    "left_frames",
}


def named_split(*paths: Path) -> str | None:
    """The split that a folder or a label file is named after, as in instances_val2017.json."""
    words = [word for path in paths for word in re.findall(r"[a-z]+", str(path).lower())]
    return next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)


def tells_a_video(folder: str) -> bool:
    """Not so a name such as images, train or val2017."""
    return re.sub(r"\d{4}$", "", folder.lower()) not in _GENERIC_FOLDERS | _SPLIT_WORDS.keys()


def own_record(
    path: Path, size: tuple[int, int], split: str | None, video: object = None
) -> Record:
    """`name_videos` settles the video where it is None here."""
    record = frame_record(path, "" if video is None else video, trailing_number(path) or 0, size)
    return record | ({"split": split} if split else {})


def name_videos(dataset: Dataset, root: Path) -> None:
    """A frame's video is its video_id, else its folder, else its name less the last number."""

    def folder_of(record: Record) -> str:
        path = Path(record["file_name"]).parent
        parts = path.relative_to(root).parts if path.is_relative_to(root) else [path.name]
        return "/".join(filter(tells_a_video, parts))

    def prefix_of(record: Record) -> str:
        # Label Studio puts a random tag before the name of each upload.
        stem = re.sub(r"^[0-9a-f]{8}-", "", Path(record["file_name"]).stem)
        return re.sub(r"(?i)[\W_]*(frame)?[\W_]*\d+\D*$", "", stem) or folder_of(record)

    unnamed = [record for record in dataset.records if not record["video"]]
    by_folder = len({folder_of(record) for record in unnamed}) > 1
    for record in unnamed:
        record["video"] = (folder_of(record) if by_folder else "") or prefix_of(record) or root.name
    source = "folders" if by_folder else "file names" if unnamed else "video_id"
    dataset.notes.append(
        f"Videos, from {source}: {abridge(sorted(dataset.videos(), key=natural_order), 8)}."
    )


def split_videos(dataset: Dataset, folds: int = 5, fold: int = 1) -> dict[str, list[str]]:
    """The folder's own split; else whole videos, one `fold` of `folds` held out for validation."""
    if not 1 <= fold <= folds or folds < 2:
        raise UserError(
            f"--fold must be from 1 to --folds, which is at least 2; not {fold} of {folds}."
        )
    given = {
        part: sorted({r["video"] for r in dataset.records if r.get("split", "train") == part})
        for part in PARTS
    }
    if given["train"] and given["val"]:
        return given
    pool = given["train"] or dataset.videos()
    test = given["test"] if given["train"] else []
    if len(pool) == 1:
        return {"train": pool, "val": [], "test": test}
    if fold > len(pool):
        raise UserError(f"There are only {len(pool)} videos, so there is no fold {fold}.")
    pool.sort(key=lambda video: hashlib.sha256(video.encode()).digest())
    held_out = pool[fold - 1 :: folds]
    return {"train": sorted(set(pool) - set(held_out)), "val": sorted(held_out), "test": test}


def read_split(run: Path) -> dict[str, list[str]] | None:
    """The split that a run on a folder recorded."""
    return read_json(run / SPLIT_FILE) if (run / SPLIT_FILE).exists() else None


def choose_videos(dataset: Dataset, videos: list[str], part: str) -> Dataset:
    """Where the folder's own split puts one video in two parts, each keeps its own frames."""
    if missing := set(videos) - set(dataset.videos()):
        raise UserError(
            f"{dataset.name} lacks these videos of the {part} split: {abridge(sorted(missing))}."
        )
    chosen = dataset.of_videos(set(videos), part)
    own = Counter(record["video"] for record in chosen.records if record.get("split") == part)
    chosen.records = [r for r in chosen.records if r.get("split") == part or not own[r["video"]]]
    return chosen
