"""Each path learns generated data from random weights, and is scored on data that it never saw."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli, cli_json, read_jsonl, refused, succeed

from surgscene import Predictor
from surgscene.data import clips
from surgscene.data.catalog import load_dataset
from surgscene.data.proposals import ProposalFolder
from surgscene.io.images import read_image

TASKS = ("phase", "step", "instrument", "action")
OPERATIONS = ("generated_operations_train", "generated_operations_val")


def trained(folder, recipe, *overrides):
    succeed(
        "train", "--config", f"generated/{recipe}", "-o", folder, "train.eval_period=0", *overrides
    )
    return read_jsonl(folder / "metrics.json")[-1]


@pytest.mark.parametrize(
    ("recipe", "metrics"),
    [
        ("tafe_tiny", ["bbox/AP", "segm/AP"]),
        ("maskdino_tiny", ["bbox/AP", "segm/AP"]),
        ("tafe_semantic_tiny", ["sem_seg/mIoU_challenge", "sem_seg/mIoU_pooled"]),
    ],
)
def test_segmentation_learns(tmp_path, recipe, metrics):
    results = trained(tmp_path, recipe)
    assert min(results[metric] for metric in metrics) >= 50


@pytest.fixture(scope="module")
def proposals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pipeline")
    assert trained(folder / "detector", "detector")["bbox/AP50"] >= 90
    succeed(
        "propose",
        "--model",
        folder / "detector",
        "--dataset",
        *OPERATIONS,
        "-o",
        folder / "proposals",
    )
    return folder / "proposals"


@pytest.fixture(scope="module")
def hct(proposals):
    trained(proposals.parent / "hct", "hct", f"train.proposals={proposals}")
    return proposals.parent / "hct"


def test_hct_learns_all_four_tasks_and_needs_motion_for_actions(
    hct, proposals, capsys, monkeypatch
):
    arguments = ["evaluate", "--model", hct, "--dataset", OPERATIONS[1]]
    results = cli_json(capsys, *arguments)  # With the detector that it carries.
    assert min(results[task]["mAP"] for task in TASKS) >= 80
    assert results["action"]["mAP"] == pytest.approx(
        read_jsonl(hct / "metrics.json")[-1]["action/mAP"]
    )

    monkeypatch.setattr(
        clips, "clip_files", lambda record, length, _: [record["file_name"]] * length
    )
    still = cli_json(capsys, *arguments, "--proposals", proposals)
    assert still["action"]["mAP"] < 50 and still["instrument"]["mAP"] >= 80


def test_hct_plus_learns_with_a_frozen_random_trunk(proposals, tmp_path):
    results = trained(tmp_path, "hct_plus", f"train.proposals={proposals}")
    assert min(results[f"{task}/mAP"] for task in TASKS) >= 80


def test_a_stream_of_raw_frames_equals_the_evaluation(hct, tmp_path):
    succeed("evaluate", "--model", hct, "--dataset", OPERATIONS[1], "--float32", "-o", tmp_path)
    lines = read_jsonl(tmp_path / "predictions.jsonl")[:20]
    frames = [
        read_image(record["file_name"]) for record in load_dataset(OPERATIONS[1]).records[:20]
    ]
    for line, result in zip(
        lines, Predictor(hct, mixed_precision=False).stream(frames), strict=True
    ):
        np.testing.assert_allclose(result["phase"], line["phase"], atol=1e-5)
        np.testing.assert_allclose(
            result["instances"].action.flatten(),
            np.ravel([i["action"] for i in line["instances"]]),
            atol=1e-5,
        )


def test_checkpoints_of_only_what_was_trained_resume_exactly(hct, proposals, tmp_path, capsys):
    options = [
        "train",
        "--config",
        "generated/hct_plus",
        f"train.proposals={proposals}",
        "dataloader.test=null",
    ]
    options += [f"train.init_checkpoint={hct}", "lr_multiplier=null", "train.balance_classes=true"]
    succeed(*options, "-o", tmp_path / "whole", "train.max_iter=4")
    succeed(*options, "-o", tmp_path / "parts", "train.max_iter=2")
    stored = torch.load(tmp_path / "parts" / "model_final.pth")["model"]
    kernels = [key for key, value in stored.items() if value.ndim > 1]  # Not the norms' statistics.
    assert kernels and not any("trunk.blocks" in k or k.startswith("detector") for k in kernels)
    resumed = [*options, "-o", tmp_path / "parts", "train.max_iter=4", "--resume"]
    refused(capsys, cli(*resumed, "train.init_checkpoint=null"), "train.init_checkpoint")
    succeed(*resumed)
    assert (
        len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "parts")})
        == 1
    )


def test_partly_labelled_clips_train_on_two_processes(proposals, tmp_path):
    options = [
        f"train.proposals={proposals}",
        "train.max_iter=12",
        "dataloader.train.total_batch_size=3",
    ]
    options += ["train.device=cpu", "model.box_threshold=0.99", "train.log_period=1"]
    command = [
        sys.executable,
        "-m",
        "surgscene",
        "train",
        "--config",
        "generated/hct",
        "--num-gpus",
        "2",
    ]
    done = subprocess.run([*command, "-o", tmp_path, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert read_jsonl(tmp_path / "metrics.json")[-1]["skipped_steps"] == 0


def test_proposals_are_checked_by_name_and_completed_on_a_second_run(
    hct, proposals, tmp_path, capsys
):
    source, copy = ProposalFolder(proposals), ProposalFolder(tmp_path / "copy")
    identity, videos = source.detector(), load_dataset(OPERATIONS[1]).videos()
    for video in videos:
        copy.write(
            video,
            {f: v for f, v in source.read(video).items() if (video, f) != (videos[2], 17)},
            identity,
        )
    evaluate = ["evaluate", "--model", hct, "--dataset", OPERATIONS[1], "--proposals", copy.folder]
    refused(capsys, cli(*evaluate), copy.path(videos[2]), "lacks frames 17")

    before = copy.path(videos[0]).stat().st_mtime_ns
    succeed(
        "propose", "--model", source.detector_file, "--dataset", OPERATIONS[1], "-o", copy.folder
    )
    assert copy.path(videos[0]).stat().st_mtime_ns == before
    assert torch.equal(copy.read(videos[2])[17]["features"], source.read(videos[2])[17]["features"])

    copy.write(videos[1], source.read(videos[1]), "another")
    refused(capsys, cli(*evaluate), copy.path(videos[1]), "another detector")


def test_hct_never_falls_back_silently(tmp_path, capsys, monkeypatch):
    options = ["train", "--config", "generated/hct", "-o", tmp_path]
    refused(capsys, cli(*options), "surgscene propose")

    def offline(*_):
        raise OSError("no network")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", offline)
    refused(
        capsys,
        cli(*options, "train.tasks=[phase]", "train.init_checkpoint=torchvision://mvit_v2_s"),
        "Could not download",
        "mvit_v2_s",
    )
    assert not (tmp_path / "model.safetensors").exists()


def test_the_feature_plot(hct, proposals, tmp_path):
    script = Path(__file__).parents[2] / "projects/HCT/plot_features.py"
    options = [
        "--model",
        hct,
        "--dataset",
        OPERATIONS[1],
        "--proposals",
        proposals,
        "-o",
        tmp_path / "a.png",
    ]
    subprocess.run([sys.executable, script, *options], check=True)
    assert read_image(tmp_path / "a.png").shape[1] == 3 * 585  # Phase, step and action.
