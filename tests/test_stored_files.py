"""What earlier releases stored gives the same results today."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import cli_json, read_jsonl, refused, succeed, train_net_cli

from surgscene.config import config_from_data, resolve_target
from surgscene.io.migrations import migrated
from surgscene.modeling.parts import resolved

STORED = Path(__file__).parent / "stored/version_1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
NAMES = json.loads((STORED / "names.json").read_text())
DATA = {"segmenter": "generated_scenes_val", "hct": "generated_operations_val"}
PREDICT = ["predict", "case.mp4", "--model", "segmenter", "--model", "hct", "--float32"]
PREDICT += ["--threshold", 0.2]


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def headlines(summary):
    return {g: summary[g].get("AP50", summary[g].get("mAP")) for g in summary["classes"]}


@pytest.mark.parametrize("run", DATA)
def test_a_model_its_checkpoint_and_its_config_score_as_they_did(run, capsys):
    assert train_net_cli("--config-file", f"{run}/config.yaml", "--eval-only") == 0
    summaries = [json.loads(Path(run, "evaluation/1/metrics.json").read_text())]
    for model in (run, *Path(run).glob("*.pth")):
        summaries.append(
            cli_json(capsys, "evaluate", "--model", model, "--dataset", DATA[run], "--float32")
        )
    assert [headlines(s) for s in summaries] == [
        pytest.approx(EXPECTED[run]["scores"], abs=0.1)
    ] * 3
    assert {"training_videos" in summary for summary in summaries} == {run == "hct"}


@pytest.mark.parametrize("run", DATA)
def test_a_run_goes_on_as_it_would_have(run, capsys):
    (checkpoint,) = Path(run).glob("*.pth")
    before, resume = (
        torch.load(checkpoint)["model"],
        ["--config-file", f"{run}/config.yaml", "--resume"],
    )
    refused(capsys, train_net_cli(*resume, "train.seed=5"), "train.seed (was 0, is 5)")
    assert train_net_cli(*resume) == 0
    after = torch.load(f"{run}/model_final.pth")["model"]
    moves = {key: (after[key] - before[key]).norm().item() for key in EXPECTED[run]["moves"]}
    # Muon's steps are in bfloat16 where the CPU has it.
    assert moves == pytest.approx(EXPECTED[run]["moves"], rel=0.05)
    assert (
        train_net_cli(*resume, "train.max_iter=65" if run == "segmenter" else "train.max_iter=15")
        == 0
    )


def test_a_recipe_that_has_changed_since_goes_on_with_the_runs_own_losses():
    config = Path("hct/config.yaml").read_text()
    assert "balance_classes: false" in config
    Path("today.yaml").write_text(config.replace("balance_classes: false", "balance_classes: true"))
    for steps in (11, 12):
        assert (
            train_net_cli("--config-file", "today.yaml", "--resume", f"train.max_iter={steps}") == 0
        )
    criterion = torch.load("hct/model_final.pth")["spec"]["criterion"]
    assert criterion["sums_actions"] and criterion["class_weights"] is None


def assert_same_lines(found, expected):
    for line, earlier in zip(found, expected, strict=True):
        assert (line["video"], line["frame"]) == (earlier["video"], earlier["frame"])
        np.testing.assert_allclose(line["phase"], earlier["phase"], atol=1e-3)
        for item, same in zip(line["instances"], earlier["instances"], strict=True):
            assert (item["label"], item["score"]) == (
                same["label"],
                pytest.approx(same["score"], abs=1e-3),
            )
            np.testing.assert_allclose(item["box"], same["box"], atol=1)


def test_predictions_are_the_same_and_can_be_finished():
    path = Path("predictions/predictions.jsonl")
    expected = read_jsonl(path)
    succeed(*PREDICT, "-o", "anew")
    assert_same_lines(read_jsonl(Path("anew/predictions.jsonl")), expected)

    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    run = Path("predictions/run.json")
    run.write_text(run.read_text().replace('"finished": true', '"finished": false'))
    succeed(*PREDICT, "-o", "predictions", "--resume")
    assert_same_lines(read_jsonl(path), expected)


def test_proposals_belong_to_their_detector_still():
    before = Path("proposals/operation1-0.safetensors").read_bytes()
    succeed("propose", "--model", "proposals/detector", "--dataset", DATA["hct"], "-o", "proposals")
    assert Path("proposals/operation1-0.safetensors").read_bytes() == before


def test_every_path_that_a_saved_recipe_names_is_found():
    for target in NAMES["targets"]:
        found = resolve_target(config_from_data({"_target_": target})._target_)
        assert found.__name__ == target.rpartition(".")[2]


@pytest.mark.parametrize("part", NAMES["defaults"])
def test_what_a_file_leaves_to_a_default_has_the_value_that_it_had(part):
    """Version 1 wrote no defaults out. To change one, put its old value into io/migrations.py."""
    today = resolved(migrated({"part": part}, 1))
    assert {name: today[name] for name in NAMES["defaults"][part]} == NAMES["defaults"][part]
