"""Results meet their labels by class name and by frame id, and say what they are worth."""

import json
import shutil

import numpy as np
import pytest
from detectron2.data import DatasetCatalog, MetadataCatalog
from detectron2.structures import BoxMode
from helpers import (
    BRIEF,
    cli,
    cli_json,
    label_scenes,
    noise,
    read_jsonl,
    refused,
    save_untrained,
    score,
    spec_of,
    succeed,
    truth_line,
)
from PIL import Image

from surgscene.data.catalog import load_dataset
from surgscene.data.own import read_folder
from surgscene.engine import evaluate as evaluation
from surgscene.evaluation.summary import summarise
from surgscene.io.predictions_file import describe_run, from_line, write_predictions
from surgscene.io.provenance import training_videos
from surgscene.modeling.model_file import model_header
from surgscene.structures.names import positions

SCENES = "generated_scenes_val"


def test_names_match_whatever_their_case_and_spacing():
    among = ["cystic_duct", "Tool", "tool", "step 11", "HER2+"]
    names = [
        "Cystic  Duct",
        "cystic-duct",
        "CysticDuct",
        "tool",
        "TOOL",
        "step_11",
        "step 1-1",
        "HER2-",
    ]
    assert positions(names, among) == [0, 0, 0, 2, 1, 3, None, None]


def write_run(folder, task, classes, missed=None, rename=str):
    """A model's perfect predictions, except that it never finds one class."""
    dataset = load_dataset(SCENES)
    lines = [
        {"video": record["video"], "frame": record["frame"]}
        | {
            "instances": [
                item | {"label": rename(item["label"]), "score": 1}
                for item in truth_line(record, {task: dataset.classes[task]})["instances"]
                if item["label"] != missed
            ]
        }
        for record in dataset.records
    ]
    write_predictions(
        folder,
        describe_run([{"task": task, "classes": list(map(rename, classes))}]),
        map(from_line, lines),
    )
    return folder


def test_the_paired_difference_goes_by_name(tmp_path, capsys):
    ours = write_run(tmp_path / "a", "instances", ["organ", "shaft", "thread", "gauze"], "organ")
    other = write_run(
        tmp_path / "b", "instances", ["thread", "organ", "shaft"], "thread", str.upper
    )
    difference = cli_json(capsys, "score", ours, "--dataset", SCENES, "--against", other)[
        "difference"
    ]
    assert difference["segm"]["class_AP"] == [pytest.approx(-100), 0, pytest.approx(100), None]
    assert difference["intervals"]["segm"]["class_AP"][1] == [0, 0]


def test_a_label_maps_background_is_the_labels_own_in_any_order(tmp_path, capsys):
    names = load_dataset(SCENES).classes["semantic"]
    runs = [
        write_run(tmp_path / str(step), "semantic", names[::step], "thread") for step in (1, -1)
    ]
    summary = cli_json(capsys, "score", runs[1], "--dataset", SCENES, "--against", runs[0])
    assert summary["sem_seg"]["mIoU_challenge"] < 90
    assert summary["difference"]["sem_seg"]["mIoU_challenge"] == pytest.approx(0)
    assert summary["difference"]["sem_seg"]["class_IoU_pooled"] == [0] * 4


def test_spellings_of_one_class_in_two_label_files_are_one_class(tmp_path):
    label_scenes(tmp_path / "train")
    label_scenes(tmp_path / "val", str.title, order=(2, 0, 1))
    dataset = read_folder(tmp_path)
    counts = [
        np.bincount(
            [
                a["category_id"]
                for r in dataset.records
                if r["split"] == part
                for a in r["annotations"]
            ]
        ).tolist()
        for part in ("train", "val")
    ]
    assert dataset.classes["instances"] == ["organ", "shaft", "thread"] and counts[0] == counts[1]


def test_a_run_folder_to_compare_with_is_refused_before_the_model_runs(
    segmenter, capsys, monkeypatch
):
    monkeypatch.setattr(
        "surgscene.pipelines.evaluate.evaluate", lambda *_: pytest.fail("the model ran first")
    )
    status = cli(
        "evaluate", "--model", segmenter, "--dataset", SCENES, "--against", segmenter.parent
    )
    refused(capsys, status, f"surgscene evaluate --model {segmenter.parent} -o")


def test_an_object_with_only_a_box_is_left_out_of_mask_ap_alone(tmp_path):
    dataset = load_dataset(SCENES)
    lines = read_jsonl(
        write_run(tmp_path, "instances", dataset.classes["instances"], "thread")
        / "predictions.jsonl"
    )
    del dataset.records[0]["annotations"][0]["segmentation"]
    summary = summarise(score(dataset, lines, "instances"))
    for kind in ("bbox", "segm"):
        assert summary[kind]["class_AP"] == pytest.approx([100, 100, 0])
    assert "1 objects have a box but no mask" in summary["notes"][0]


def register(name, root, files, **more):
    """Frame n has one box, at x = 4n."""
    entries = []
    for number, file in enumerate(files):
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise(seed=len(list(root.rglob("*.png"))))).save(root / file)
        box = {"bbox": [4 * number, 2, 20, 20], "bbox_mode": BoxMode.XYWH_ABS, "category_id": 0}
        entries.append({"file_name": str(root / file), "annotations": [box], **more})
    DatasetCatalog.register(name, lambda: entries)
    MetadataCatalog.get(name).thing_classes = ["tool"]


def test_registered_sets_in_folders_of_one_name_are_no_leak(tmp_path, capsys):
    register("lab_train", tmp_path, ["train/images/1.png", "train/images/2.png"])
    register("lab_val", tmp_path, ["val/images/1.png", "val/images/2.png"])
    register("same_patient", tmp_path, ["more/images/1.png"], video_id=7)
    register("same_patient_too", tmp_path, ["other/1.png"], video_id=7)
    names = ["dataloader.train.dataset.names=lab_train", "dataloader.test.dataset.names=lab_val"]
    succeed(
        "train",
        "--config",
        "generated/detector",
        *names,
        "train.max_iter=1",
        "-o",
        tmp_path / "run",
    )
    status = cli("check", "--dataset", "same_patient", "same_patient_too", "-o", tmp_path / "check")
    refused(capsys, status, "share videos: 7")


@pytest.mark.parametrize("more", [{}, {"video_id": "one"}])
def test_namesakes_each_get_their_own_result(tmp_path, capsys, more):
    name = f"namesakes{len(more)}"
    register(name, tmp_path, ["a/images/1.png", "b/images/1.png", "c/a/1.png"], **more)
    model = save_untrained(
        tmp_path / "a.safetensors", spec_of("generated/detector", "model.classes=[tool]")
    )
    succeed("evaluate", "--model", model, "--dataset", name, "-o", tmp_path / "out")
    lines = read_jsonl(tmp_path / "out/predictions.jsonl")
    for line in lines:
        left = 4 * (line["image_id"] - 1)
        line["instances"] = [{"box": [left, 2, left + 20, 22], "label": "Tool", "score": 1}]
    (tmp_path / "out/predictions.jsonl").write_text("\n".join(map(json.dumps, lines[::-1])))
    assert cli_json(capsys, "score", tmp_path / "out", "--dataset", name)["bbox"][
        "AP"
    ] == pytest.approx(100)


def test_scores_on_training_frames_are_called_that_wherever_the_frames_are(tmp_path, capsys):
    data, run = label_scenes(tmp_path / "data"), tmp_path / "run"
    succeed("train", "--config", "generated/tafe_tiny", "--data", data, *BRIEF[:-2], "-o", run)
    trained = json.loads((run / "split.json").read_text())["train"]
    assert "training_videos" not in cli_json(capsys, "evaluate", "--model", run, "--data", data)
    assert not any(video in json.dumps(model_header(run)) for video in trained)

    # A model that was sent elsewhere and fine-tuned, on the same frames under a data set's name.
    other = [
        "dataloader.train.dataset.names=generated_scenes_train",
        f"train.init_checkpoint={run}",
    ]
    succeed("train", "--config", "generated/tafe_tiny", *BRIEF, *other, "-o", tmp_path / "tuned")
    model = shutil.copy(tmp_path / "tuned/model.safetensors", tmp_path / "sent.safetensors")
    succeed("evaluate", "--model", model, "--dataset", SCENES, "-o", tmp_path / "scores")
    assert "segm (training frames)" in capsys.readouterr().out
    assert "training frames" in (tmp_path / "scores/tables/segm_classes.csv").read_text()
    succeed("predict", data, "--model", model, "-o", tmp_path / "predicted")
    for arguments in (
        [tmp_path / "scores", "--dataset", SCENES],
        [tmp_path / "predicted", "--data", data],
    ):
        assert cli_json(capsys, "score", *arguments)["training_videos"] == trained


def test_the_shipped_model_knows_its_training_set(real_data):
    trained_on = evaluation.trained_on_of("surgscene://tafe_rt")
    found = [
        training_videos(trained_on, load_dataset(f"endoscapes_seg_{part}").records)
        for part in ("train", "val")
    ]
    assert [len(videos) for videos in found] == [30, 0]
