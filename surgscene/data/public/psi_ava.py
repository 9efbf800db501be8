"""PSI-AVA: phase and step for every second; instruments and actions on keyframes."""

import csv
from collections import defaultdict
from pathlib import Path
from typing import Any

from ...errors import UserError
from ...io.files import read_json, reading
from ...structures.dataset import Dataset
from ...structures.tasks import Record
from ..records import annotation, class_index, datasets_root, frame_record, noting_missing, require

SIZE = (800, 1280)
_CASES = 4  # In each split of a fold.
CLASSES = {
    "phase": [
        "Idle",
        "LPIL",
        "RPIL",
        "Retzius_Space",
        "Dorsal_Venous_Complex",
        "Id_Bladder_Neck",
        "Seminal_Vesicles",
        "Denonvilliers_Fascia",
        "Pedicle_Control",
        "Severing_Prostate_Urethra",
        "Bladder_Neck_Rec",
    ],
    "step": [
        "Idle",
        "Id_Illiac_Vein_Artery",
        "Dissection_Illiac_Lymph_Nodes",
        "Dissection_Obturator_Lymph_Nodes",
        "Pack_Lymph_Nodes",
        "Prevessical_Dissection",
        "Ligation_Dorsal_Venous_Complex",
        "Prostate_Dissection",
        "Seminal_Vessicle_Dissection",
        "Denon_Dissection",
        "Cut_Prostate",
        "Hold_Prostate",
        "Pack_Prostate",
        "Pass_Suture_Urethra",
        "Pass_Suture_Neck",
        "Pull_Suture",
        "Tie_Suture",
        "Suction",
        "Cut",
        "Cut_Bladder",
        "Clip_Pedicles",
    ],
    "instrument": [
        "Bipolar Forceps",
        "Prograsp Forceps",
        "Large Needle Driver",
        "Monopolar Curved Scissors",
        "Suction Instrument",
        "Clip Applier",
        "Laparoscopic Grasper",
    ],
    "action": [
        "Cauterize",
        "Close",
        "Close Something",
        "Cut",
        "Grasp",
        "Hold",
        "Open",
        "Open Something",
        "Pull",
        "Push",
        "Release",
        "Staple",
        "Still",
        "Suction",
        "Travel",
        "Wash",
    ],
}
SPLITS: dict[str, dict[str, Any]] = {
    f"psi_ava_fold{fold}_{split}{suffix}": {"fold": fold, "split": split, "keyframes": bool(suffix)}
    for fold in (1, 2)
    for split in ("train", "val")
    for suffix in ("", "_keyframes")
}


def label_folder(root: Path, fold: int, release: str = "psi-ava") -> Path:
    return root / "psi_ava" / "data_annotations" / release / f"fold{fold}"


def read_rows(path: Path) -> list[list[str]]:
    """Case, second, row id, four corners as fractions, three actions, instrument, step, phase."""
    with reading(path, "PSI-AVA labels"), open(path, newline="", encoding="utf-8-sig") as file:
        return [row for row in csv.reader(file) if any(row)]


def read(root: Path, name: str, fold: int, split: str, keyframes: bool) -> Dataset:
    records: dict[tuple[str, int], Record] = {}
    frames = root / "psi_ava" / "keyframes"

    def record_of(case: str, second: int) -> Record:
        if (case, second) not in records:
            records[case, second] = frame_record(
                f"{frames}/{case}/{second:05}.jpg", case, second, SIZE
            )
        return records[case, second]

    listing = require(label_folder(root, fold) / f"coco_anns/{split}_coco_anns_v3_35s.json", name)
    with reading(listing, "PSI-AVA's keyframe list"):
        for image in read_json(listing)["images"]:
            file = Path(image["file_name"])
            record_of(file.parent.name, int(file.stem))["annotations"] = []

    # Boxes come last, so that a keyframe's own phase and step prevail.
    for release in ("psi-ava_extended", "psi-ava"):
        path = require(label_folder(root, fold, release) / f"annotations/{split}.csv", name)
        with reading(path, "PSI-AVA labels"):
            for row in read_rows(path):
                if keyframes and release != "psi-ava" and (row[0], int(row[1])) not in records:
                    continue
                record = record_of(row[0], int(row[1]))
                where = f"{path}, at {row[0]} second {row[1]},"
                record["step"] = class_index(row[11], CLASSES["step"], "step", where)
                record["phase"] = class_index(row[12], CLASSES["phase"], "phase", where)
                if release == "psi-ava":
                    record.setdefault("annotations", []).append(_instrument(row, where))
    dataset = Dataset(name, [records[key] for key in sorted(records)], dict(CLASSES))
    return noting_missing(dataset, _CASES)


def tapir_detections(names: str, confidence: float) -> dict[tuple[str, int], list[list[float]]]:
    """The boxes (as fractions) and confidence of TAPIR's detector, by case and second.

    `names` are PSI-AVA splits of one fold, joined by "+". The files' class columns are copied from
    the ground truth, and rows with no confidence are true boxes: neither is read.
    """
    splits = [SPLITS.get(name) for name in names.split("+")]
    if not all(splits) or len({split["fold"] for split in splits if split}) > 1:
        raise UserError(
            f"TAPIR's features are for the splits of one PSI-AVA fold, not for {names}."
        )
    detections = defaultdict(list)
    for fold, split in {(s["fold"], s["split"]) for s in splits if s}:
        path = require(
            label_folder(datasets_root(), fold) / f"annotations/{split}_preds.csv", names
        )
        with reading(path, "TAPIR's detections"):
            for row in read_rows(path):
                if float(row[13]) >= confidence:
                    detections[row[0], int(row[1])].append([float(x) for x in (*row[3:7], row[13])])
    return detections


def _instrument(row: list[str], where: str) -> Record:
    x0, y0, x1, y1 = (
        float(value) * side for value, side in zip(row[3:7], SIZE[::-1] * 2, strict=True)
    )
    actions = [
        class_index(a, CLASSES["action"], "action", where, 1) for a in row[7:10] if int(a) != -1
    ]
    instrument = class_index(row[10], CLASSES["instrument"], "instrument", where, 1)
    return annotation([x0, y0, x1 - x0, y1 - y0], instrument, actions=actions)
