"""Stopping a run and going on with it, and what an unfinished run is good for."""

import json
import shutil

import pytest
import torch
from helpers import (
    BRIEF,
    TINY_RT,
    cli,
    cli_json,
    label_scenes,
    noise,
    read_jsonl,
    refused,
    same_weights,
    signal_at,
    succeed,
    train_net_cli,
)
from PIL import Image

from surgscene import Predictor, UserError
from surgscene.config import get_config, recipes
from surgscene.io.predictions_file import read_run

FRAMES = [
    "model.input_size=[64,96]",
    "dataloader.train.total_batch_size=2",
    "dataloader.train.dataset.names=generated_scenes_val",
]
NARROW = ["model.network.encoder.layers=1", "model.network.decoder.layers=1"]
SMALL_RESNET = ["model.network.backbone.name=test_resnet", *NARROW]
CLIPS = [
    "dataloader.train.total_batch_size=2",
    "dataloader.train.dataset.names=generated_operations_val",
]
SMALL_MVIT = [
    *CLIPS,
    "model.input_size=[32,32]",
    "model.network.trunk.frames=4",
    "train.tasks=[phase,step]",
]
SMALL_MVIT += [
    "model.network.trunk.width=24",
    "model.network.trunk.depths=[1,2]",
    "model.criterion.width=48",
]
SMALL_MVIT += ["train.init_checkpoint=null"]
FAMILIES = {
    "own/segmenter": FRAMES,
    "endoscapes/tafe_rt_semantic": FRAMES,
    "own/detector": FRAMES,
    "endoscapes/tafe_r50": FRAMES + SMALL_RESNET,
    "endoscapes/tafe_r50_release": FRAMES + SMALL_RESNET,
    "endoscapes/detector": FRAMES + SMALL_RESNET,
    "endoscapes/mask_rcnn_r50": [*FRAMES, "model.backbone.name=test_resnet"],
    "endovis2018/mask_rcnn_r50": [*FRAMES, "model.backbone.name=test_resnet"],
    "psi_ava/hct": SMALL_MVIT,
    "own/workflow": [*CLIPS, *TINY_RT, "train.tasks=[phase]"],
}


def family(recipe):
    config = get_config(recipe)
    network = config.model.get("network", {})
    core = network.get("trunk") or network.get("decoder") or config.model
    return config.optimizer._target_, core._target_


def test_the_families_below_cover_every_optimiser_and_network_of_the_recipes():
    assert set(map(family, recipes())) == set(map(family, FAMILIES))


@pytest.mark.parametrize("recipe", FAMILIES)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch, without_hub, recipe):
    train = [
        "train",
        "--config",
        recipe,
        *FAMILIES[recipe],
        "train.max_iter=3",
        "dataloader.test=null",
    ]
    succeed(*train, "-o", tmp_path / "whole")
    signal_at(monkeypatch, 0)
    assert cli(*train, "-o", tmp_path / "parts") == 143
    succeed(*train, "-o", tmp_path / "parts", "--resume")
    assert same_weights(tmp_path / "whole", tmp_path / "parts")
    shutil.rmtree(tmp_path)


@pytest.fixture
def stopped(tmp_path, monkeypatch, segmenter):
    """The command of a fine-tune on a lab's folder, which was stopped before it wrote a model."""
    data = label_scenes(tmp_path / "data")
    train = ["train", "--config", "generated/tafe_tiny", "-o", tmp_path / "run", *BRIEF[:-2]]
    train += [f"train.init_checkpoint={segmenter}", "train.ema_decay=0.5", "--data", data]
    with monkeypatch.context() as patch:
        signal_at(patch, 1)
        assert cli(*train) == 143
    assert not (tmp_path / "run/model.safetensors").exists()
    return train


def test_changed_settings_are_refused_by_name_unless_they_are_meant(stopped, tmp_path, capsys):
    config = (tmp_path / "run/config.yaml").read_text()
    for change, cause in (
        ("train.seed=1", "train.seed (was 0, is 1)"),
        ("optimizer.lr=0.1", "optimizer.lr (was 0.002, is 0.1)"),
        ("dataloader.train.total_batch_size=3", "total_batch_size"),
        ("model.network.backbone.drop_path=0.1", "drop_path (was None, is 0.1)"),
    ):
        refused(capsys, cli(*stopped, "--resume", change), cause, "--allow-changes")
    assert (tmp_path / "run/config.yaml").read_text() == config
    muon = "optimizer._target_=surgscene.engine.muon.MuonAdamW"
    succeed(*stopped, "--resume", "--allow-changes", "optimizer.lr=1e-6", muon)
    assert read_jsonl(tmp_path / "run/metrics.json")[-1]["lr"] < 1e-6
    assert "optimizer.lr (was 0.002, is 1e-06)" in (tmp_path / "run/log.txt").read_text()


@pytest.mark.parametrize("part", ["train", "val"])
def test_changed_labels_are_refused(stopped, tmp_path, capsys, part):
    content = json.loads((tmp_path / "data/labels.json").read_text())
    video = json.loads((tmp_path / "run/split.json").read_text())[part][0]
    frame = next(image["id"] for image in content["images"] if image["video_id"] == video)
    changed = next(item for item in content["annotations"] if item["image_id"] == frame)
    changed["category_id"] = (changed["category_id"] + 1) % 3
    (tmp_path / "data/labels.json").write_text(json.dumps(content))
    refused(capsys, cli(*stopped, "--resume"), f"the {part.replace('val', 'validation')} labels")


def test_a_run_goes_on_from_its_config_and_with_its_data_moved(stopped, tmp_path):
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    succeed("train", "--config", tmp_path / "copy/config.yaml", "-o", tmp_path / "copy", "--resume")
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    succeed(*stopped[:-1], moved, "--resume", "train.log_period=2")
    assert same_weights(tmp_path / "run", tmp_path / "copy")


def test_an_unfinished_run_stands_for_its_last_checkpoint(stopped, tmp_path, capsys):
    run, checkpoint = tmp_path / "run", tmp_path / "run/model_0000001.pth"
    assert train_net_cli("--config-file", run / "config.yaml", "--eval-only") == 0
    assert read_run(run / "evaluation/1")["models"][0]["model"] == str(checkpoint)
    expected = json.loads((run / "evaluation/1/metrics.json").read_text())["segm"]
    for model in (run, checkpoint):
        assert (
            cli_json(capsys, "evaluate", "--model", model, "--data", tmp_path / "data")["segm"]
            == expected
        )
    checkpoint.unlink(), (run / "last_checkpoint").unlink()
    refused(
        capsys,
        train_net_cli("--config-file", run / "config.yaml", "--eval-only"),
        "no trained model",
    )


def test_a_checkpoint_is_the_model_that_its_run_wrote(stopped, tmp_path):
    succeed(*stopped, "--resume")
    Image.fromarray(noise()).save(tmp_path / "a.png")
    for name, model in (("a", "run"), ("b", "run/model_final.pth")):
        succeed(
            "predict",
            tmp_path / "a.png",
            "--model",
            tmp_path / model,
            "--threshold",
            0,
            "-o",
            tmp_path / name,
        )
    first, second = (read_jsonl(tmp_path / name / "predictions.jsonl") for name in "ab")
    assert first == second and first[0]["instances"]
    succeed("export", "--model", tmp_path / "run/model_final.pth", "-o", tmp_path / "model.onnx")


def test_a_checkpoint_of_only_the_trained_weights_finds_the_others(tmp_path):
    options = [*CLIPS, "train.tasks=[phase]", "train.max_iter=2", "dataloader.test=null"]
    succeed("train", "--config", "generated/hct_plus", "-o", tmp_path, *options)
    found, expected = (
        Predictor(m)(noise())["phase"] for m in (tmp_path / "model_final.pth", tmp_path)
    )
    assert torch.equal(found, expected)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(UserError, match="only the weights that trained"):
        Predictor(tmp_path)


def test_names_that_are_no_model_of_ours_say_so(tmp_path):
    torch.save({"model": {}}, tmp_path / "official.pth")
    with pytest.raises(UserError, match="surgscene convert"):
        Predictor(tmp_path / "official.pth")
    with pytest.raises(UserError, match="The shipped one is surgscene://tafe_rt"):
        Predictor("surgscene://tafe")
