import json

import numpy as np
import pytest
import torch
from detectron2.data import DatasetCatalog, MetadataCatalog
from helpers import cli, cli_json, refused, succeed

from surgscene.data import registered as catalog  # noqa: F401
from surgscene.data.catalog import load_dataset
from surgscene.data.clips import clip_files
from surgscene.data.mapper import box_fractions
from surgscene.data.proposals import ProposalFolder
from surgscene.data.public import cholect50, endovis2018, psi_ava
from surgscene.io import rle
from surgscene.io.images import read_label_map

pytestmark = pytest.mark.usefixtures("real_data")


def objects(dataset):
    return [item for record in dataset.records for item in record.get("annotations", [])]


def test_endoscapes(capsys, tmp_path):
    train, val = (load_dataset(f"endoscapes_seg_{split}") for split in ("train", "val"))
    assert [(len(d.records), len(d.videos()), len(objects(d))) for d in (train, val)] == [
        (343, 30, 1615),
        (76, 10, 363),
    ]
    assert any(record["annotations"] == [] for record in train.records)
    record = val.records[0]
    for item in record["annotations"]:
        assert (
            read_label_map(record)[rle.decode(item["segmentation"])] == item["category_id"] + 1
        ).all()
    report = cli_json(capsys, "check", "--dataset", train.name, val.name, "-o", tmp_path)
    assert report["errors"] == report["leaks"] == []
    assert len(DatasetCatalog.get(val.name)) == 76
    assert MetadataCatalog.get(val.name).thing_dataset_id_to_contiguous_id[6] == 5


def test_psi_ava_counts():
    seconds = load_dataset(["psi_ava_fold1_train", "psi_ava_fold1_val"])
    keyframes = load_dataset(["psi_ava_fold2_train_keyframes", "psi_ava_fold2_val_keyframes"])
    assert len(seconds.records) == sum("phase" in record for record in seconds.records) == 73_617
    assert (len(keyframes.records), sum(not r["annotations"] for r in keyframes.records)) == (
        2311,
        67,
    )
    assert len(objects(keyframes)) == len(objects(seconds)) == 5804
    assert load_dataset("psi_ava_fold1_val").videos() == [
        "CASE002",
        "CASE003",
        "CASE007",
        "CASE021",
    ]


def test_psi_ava_scores_equal_the_reference(shared, capsys):
    reference = shared / "reference"
    found = cli_json(
        capsys,
        "score",
        reference / "psi_ava_fold1.predictions.jsonl",
        "--dataset",
        "psi_ava_fold1_val_keyframes",
    )
    expected = json.loads((reference / "psi_ava_fold1.expected.json").read_text())
    assert found["classes"] == expected.pop("classes")
    for task, metrics in expected.items():
        for name, value in metrics.items():
            assert found[task][name] == pytest.approx(value, abs=1e-6), (task, name)
    assert found["step"]["absent_classes"] == ["Hold_Prostate"]


def test_tapir_features_import(tmp_path, capsys):
    name = "psi_ava_fold1_val_keyframes"
    detections, entries = psi_ava.tapir_detections(name, 0.75), []
    for record in (records := load_dataset(name).records):
        boxes = [row[:4] for row in detections[record["video"], record["frame"]]] + box_fractions(
            record
        ).tolist()
        features = [{" ".join(f"{x:.4f}" for x in box): [box[0]] * 256} for box in boxes]
        entries.append(
            {"file_name": f"{record['video']}/{record['frame']:05}.jpg", "bboxes": features}
        )
    file = tmp_path / "box_features.pth"
    command = ["propose", "--tapir", file, "--dataset", name, "-o", tmp_path / "out"]
    torch.save({"features": entries}, file)
    succeed(*command)
    folder = ProposalFolder(tmp_path / "out")
    folder.require(records)
    frame = folder.read("CASE021")[1]
    assert frame["is_truth"].tolist() == [False] * 2 + [True] * 3 and frame["scores"].min() >= 0.75
    np.testing.assert_allclose(frame["features"][:, 9], frame["boxes"][:, 0], atol=1e-4)

    torch.save({"features": entries[1:]}, file)
    refused(capsys, cli(*command), "CASE002 frame 1")


def test_cholect50(real_data):
    train, val = load_dataset("cholect50_train"), load_dataset("cholect50_val")
    assert (train.videos(), val.videos()) == (["VID68", "VID70", "VID74"], ["VID73"])
    assert len(train.records) + len(val.records) == 1008
    stated = json.loads((real_data / "cholect50/labels/VID73.json").read_text())["categories"]
    assert [list(stated[task].values()) for task in ("phase", "instrument", "verb")] == list(
        cholect50.CLASSES.values()
    )
    assert not any("(" in path for record in train.records for path in clip_files(record, 16))


def test_both_forms_of_the_endovis_label_file(real_data):
    first, second = (
        endovis2018.read_palette(path) for path in (real_data / "endovis2018_label_files").iterdir()
    )
    assert first == second and sorted(first.values()) == list(range(12))
