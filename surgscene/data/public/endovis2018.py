"""EndoVis2018 robotic scene segmentation, from its four training releases and its test set."""

from pathlib import Path

from ...errors import UserError
from ...io.files import read_json, reading
from ...io.images import image_size, label_code, trailing_number
from ...structures.dataset import Dataset
from ...structures.tasks import SEMANTIC
from ..records import frame_record, noting_missing, require

CLASSES = [
    "background-tissue",
    "instrument-shaft",
    "instrument-clasper",
    "instrument-wrist",
    "kidney-parenchyma",
    "covered-kidney",
    "thread",
    "clamps",
    "suturing-needle",
    "suction-instrument",
    "small-intestine",
    "ultrasound-probe",
]
_RELEASES = {
    "miccai_challenge_2018_release_1": range(1, 5),
    "miccai_challenge_release_2": range(5, 8),
    "miccai_challenge_release_3": range(9, 13),
    "miccai_challenge_release_4": range(13, 17),
}
_TRAINING = [f"{release}/seq_{n}" for release, numbers in _RELEASES.items() for n in numbers]
# The challenge has no validation split. These four are the ones that ISINet holds out.
_HELD_OUT = [folder for folder in _TRAINING if trailing_number(folder) in (2, 5, 9, 15)]
SPLITS = {
    "endovis2018_train": {"folders": _TRAINING},
    "endovis2018_subtrain": {
        "folders": [folder for folder in _TRAINING if folder not in _HELD_OUT]
    },
    "endovis2018_val": {"folders": _HELD_OUT},
    "endovis2018_test": {"folders": [f"test_data/seq_{n}" for n in range(1, 5)]},
}


def read_palette(path: Path) -> dict[int, int]:
    """From either form of labels.json. The forms name a class differently, so ids decide."""
    content = read_json(path)
    with reading(path, "EndoVis2018's labels.json"):
        entries = content["classes"] if isinstance(content, dict) else content
        palette = {label_code(entry["color"]): int(entry["classid"]) for entry in entries}
    if unknown := set(palette.values()) - set(range(len(CLASSES))):
        raise UserError(
            f"{path} has the class id {min(unknown)}; the ids run from 0 to {len(CLASSES) - 1}."
        )
    return palette


def read(root: Path, name: str, folders: list[str]) -> Dataset:
    root = require(root / "endovis2018", name)
    # Early releases list fewer classes than later ones.
    label_files = sorted([*root.glob("labels.json"), *root.glob("*/labels.json")])
    palette = {
        k: v
        for path in label_files or [require(root / "labels.json", name)]
        for k, v in read_palette(path).items()
    }
    dataset = Dataset(name, [], {"semantic": CLASSES})
    present = [folder for folder in folders if (root / folder).exists()] or folders
    if absent := [folder for folder in folders if folder not in present]:
        dataset.notes.append(f"{root} lacks {', '.join(absent)}.")
    for folder in present:
        sequence, is_test = Path(folder).name, folder.startswith("test_data")
        for path in sorted(require(root / folder / "left_frames", name).glob("frame*.png")):
            # The test set reuses the names seq_1 to seq_4 for other videos.
            video = f"test_{sequence}" if is_test else sequence
            record = frame_record(path, video, trailing_number(path) or 0, image_size(path))
            repair = root / "repairs" / f"{sequence}_{path.name}"
            labels = root / folder / "labels" / path.name
            labels = repair if repair.exists() and not is_test else labels
            if labels.exists():
                record |= {"sem_seg_file_name": str(labels), "palette": palette}
            dataset.records.append(record)
    if unlabelled := len(dataset.records) - len(dataset.labelled_for([SEMANTIC])):
        dataset.notes.append(f"{unlabelled} frames of {name} have no label image and are left out.")
    return noting_missing(dataset, len(folders))
