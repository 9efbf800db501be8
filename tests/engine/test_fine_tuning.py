"""Starting from a trained model or a pretrained backbone."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from detectron2.config import LazyCall as L
from detectron2.modeling.backbone import FPN, RegNet
from detectron2.modeling.backbone.regnet import ResBottleneckBlock, SimpleStem
from helpers import (
    BRIEF,
    cli,
    cli_json,
    label_scenes,
    model_of,
    noise,
    save_untrained,
    shake,
    signal_at,
    spec_of,
    succeed,
)

from surgscene import Predictor
from surgscene.config import get_config, plain
from surgscene.data.catalog import load_dataset
from surgscene.data.synthetic.scenes import draw_scene
from surgscene.engine import train as training
from surgscene.engine.optimizer import parameter_groups
from surgscene.io.tensor_file import read_tensors
from surgscene.modeling.backbones.timm_backbone import TimmBackbone
from surgscene.modeling.model_file import SHIPPED, model_header
from surgscene.modeling.parts import build, describe
from surgscene.modeling.weights.loading import fitted_to
from surgscene.modeling.weights.warm_start import load_initial

HCT_CONFIGS = Path(__file__).parents[2] / "projects/HCT/configs"


@pytest.mark.parametrize("name", ["test_vit", "vit_small_patch14_dinov2", "eva02_tiny_patch14_224"])
def test_a_vit_gives_timms_own_tokens_which_have_passed_its_last_norm(name):
    backbone = shake(TimmBackbone(name, position_size=[112, 224])).eval()
    oracle = timm.create_model(name, img_size=(112, 224), num_classes=0).eval()
    oracle.load_state_dict(backbone.model.model.state_dict(), strict=False)
    images = torch.randn(1, 3, 112, 224)
    with torch.no_grad():
        expected = oracle.forward_features(images)[:, oracle.num_prefix_tokens :]
        torch.testing.assert_close(backbone(images)["stage0"].flatten(2).mT, expected)


def rates(model, layer_decay=1.0):
    groups = parameter_groups(model, 1.0, 0.1, layer_decay)
    by_id = {id(parameter): group["lr"] for group in groups for parameter in group["params"]}
    return {name: by_id[id(p)] for name, p in model.named_parameters() if p.requires_grad}


@pytest.mark.parametrize("in_pyramid", [False, True])
def test_any_backbone_learns_at_the_backbones_rate_and_what_wraps_it_does_not(in_pyramid):
    config, stages = get_config("generated/tafe_tiny"), ["s1", "s2"]
    backbone = L(RegNet)(
        stem_class=SimpleStem,
        stem_width=16,
        block_class=ResBottleneckBlock,
        depth=3,
        w_a=16.0,
        w_0=16,
        w_m=2.0,
        group_width=8,
        norm="BN",
        out_features=stages,
    )
    pyramid = L(FPN)(bottom_up=backbone, in_features=stages, out_channels=16)
    config.model.network.backbone = pyramid if in_pyramid else backbone
    found = rates(build(describe(plain(config.model))))
    prefix = "network.backbone.bottom_up." if in_pyramid else "network.backbone."
    assert any(name.startswith(f"{prefix}s2.") for name in found)
    assert found == {name: 0.1 if name.startswith(prefix) else 1.0 for name in found}


def test_rates_fall_block_by_block_from_the_last_norm():
    found = rates(model_of("endoscapes/tafe_rt"), 0.5)
    vit = "network.backbone.backbone.model.model."
    names = ["norm.weight", "blocks.11.norm1.weight", "blocks.9.norm1.weight"]
    assert [found[vit + name] for name in names] == [0.1, 0.1, 0.025]
    assert found["network.backbone.detail.0.weight"] == 1
    staged = rates(
        model_of("generated/tafe_tiny", "model.network.backbone.name=test_convnext"), 0.5
    )
    in_order = [rate for name, rate in staged.items() if name.startswith("network.backbone.")]
    assert in_order == sorted(in_order) and in_order[0] < in_order[-1] == 0.1


def started(recipe, source, classes):
    spec = fitted_to(spec_of(recipe, f"model.classes={classes}"), model_header(source))
    model = build(spec)
    assert load_initial(model, source)
    return model


def test_the_shipped_model_keeps_its_classes_in_any_order_and_spelling():
    names = [
        "Tool",
        "Gall Bladder",
        "cystic duct",
        "CYSTIC-ARTERY",
        "calot triangle",
        "cysticPlate",
    ]
    model = started("own/segmenter", "surgscene://tafe_rt", names)
    frame = draw_scene(np.random.default_rng(0))[0]
    found, expected = (
        Predictor(m, 0, 5, mixed_precision=False)(frame)["instances"] for m in (model, None)
    )
    torch.testing.assert_close(found.scores, expected.scores, atol=1e-3, rtol=0)
    assert (5 - found.pred_classes).tolist() == expected.pred_classes.tolist()
    # Query c is reserved for class c, so training would undo the match unless they move together.
    stored = read_tensors(SHIPPED)["network.decoder.query_content"]
    assert torch.equal(
        model.network.decoder.query_content, torch.cat([stored[:6].flip(0), stored[6:]])
    )


def test_a_new_class_starts_anew_beside_those_that_are_kept():
    decoder = started("own/segmenter", "surgscene://tafe_rt", ["liver", "tool"]).network.decoder
    stored = {
        k.removeprefix("network.decoder."): v.float() for k, v in read_tensors(SHIPPED).items()
    }
    assert torch.equal(decoder.class_head.weight[1:], stored["class_head.weight"][5:])
    assert not (decoder.class_head.weight[0] == stored["class_head.weight"]).all(1).any()
    assert torch.equal(decoder.query_content[:2], stored["query_content"][[6, 5]])


@pytest.mark.parametrize(
    ("recipe", "overrides"),
    [
        ("generated/maskdino_tiny", []),
        ("endoscapes/mask_rcnn_r50", ["model.backbone.name=test_resnet"]),
        ("endoscapes/cascade_mask_rcnn_r50", ["model.backbone.name=test_resnet"]),
    ],
)
def test_other_heads_keep_their_classes_in_another_order(tmp_path, recipe, overrides):
    overrides = [*overrides, "model.input_size=[64,96]"]
    source = save_untrained(
        tmp_path / "a.safetensors", spec_of(recipe, *overrides, "model.classes=[a,b,c]")
    )
    model = model_of(recipe, *overrides, "model.classes=[c,a,b]")
    load_initial(model, str(source))
    found, expected = (
        Predictor(m, 0, 3, mixed_precision=False)(noise())["instances"] for m in (model, source)
    )
    assert len(found) and ["cab"[n] for n in found.pred_classes] == [
        "abc"[n] for n in expected.pred_classes
    ]
    torch.testing.assert_close(
        found.pred_boxes.tensor, expected.pred_boxes.tensor, atol=0.01, rtol=0
    )
    assert (found.pred_masks != expected.pred_masks).sum() <= 3


@pytest.mark.parametrize(
    ("scores", "worse"), [([40.0, 30.0, 20.0], True), ([40.0, 50.0, 20.0], False)]
)
def test_a_fine_tune_is_held_against_its_start(tmp_path, monkeypatch, segmenter, scores, worse):
    remaining = iter(scores)
    monkeypatch.setattr(training, "_validate", lambda *_: {"segm": {"AP": next(remaining)}})
    train = ["train", "--config", "generated/tafe_tiny", "--data", label_scenes(tmp_path / "data")]
    train += [*BRIEF[:-2], f"train.init_checkpoint={segmenter}", "-o", tmp_path / "run"]
    with monkeypatch.context() as patch:
        signal_at(patch, 1)
        assert cli(*train, "train.eval_period=2") == 143
    succeed(*train, "--resume")
    log = (tmp_path / "run/log.txt").read_text()
    assert (
        ("worse: its segm/AP was 40.00 at the start, and 30.00 at best" in log)
        == worse
        == ("worse" in log)
    )
    assert model_header(tmp_path / "run")["start_validation"]["score"] == 40


def test_the_default_recipe_fine_tunes_the_shipped_model_as_it_is(tmp_path, real_data, capsys):
    data = tmp_path / "data"
    shutil.copytree(real_data / "endoscapes/val_seg", data, ignore=shutil.ignore_patterns("*.jpg"))
    data.chmod(0o700)
    content = json.loads((data / "annotation_coco.json").read_text())
    for category in content["categories"]:
        category.update(id=7 - category["id"], name=category["name"].replace("_", " ").title())
    for item in content["annotations"]:
        item["category_id"] = 7 - item["category_id"]
    for record in load_dataset("endoscapes_seg_val").records:
        shutil.copyfile(record["file_name"], data / Path(record["file_name"]).name)
    (data / "annotation_coco.json").unlink()
    (data / "labels.json").write_text(json.dumps(content))
    succeed("train", "--data", data, "-o", tmp_path / "run", "train.max_iter=1")
    start = model_header(tmp_path / "run")["start_validation"]["score"]
    shutil.copy(SHIPPED, tmp_path / "run/model.safetensors")  # To score it on the run's own split.
    shipped = cli_json(capsys, "evaluate", "--model", tmp_path / "run", "--data", data)
    assert start == pytest.approx(shipped["segm"]["AP"], abs=0.5) and start > 20


def test_hcts_second_stage_starts_from_its_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    operations = "generated_operations_val"
    detector = save_untrained(tmp_path / "detector.safetensors", spec_of("generated/detector"))
    succeed("propose", "--model", detector, "--dataset", operations, "-o", "proposals")
    small = [
        "model.input_size=[32,32]",
        "model.network.trunk.frames=4",
        "model.network.trunk.width=24",
    ]
    small += ["model.network.trunk.depths=[1,2]", "model.criterion.width=48", "train.max_iter=1"]
    small += [f"dataloader.train.dataset.names={operations}", "dataloader.test=null"]
    first = ["--config", HCT_CONFIGS / "stage1_phase_step.py", "train.init_checkpoint=null"]
    second = ["--config", HCT_CONFIGS / "stage2_instrument_action.py", "train.proposals=proposals"]
    succeed("train", *first, *small, "-o", "output/stage1")
    succeed("train", *second, *small, "optimizer.lr=0.0", "-o", "output/stage2")
    one, two = (read_tensors(f"output/stage{n}/model.safetensors") for n in "12")
    assert all(torch.equal(two[key], one[key]) for key in one if key.startswith("network.trunk."))
    assert torch.equal(
        two["network.streams.action.attn.qkv.weight"], one["network.streams.step.attn.qkv.weight"]
    )
    assert list(Predictor("output/stage2").classes) == ["instrument", "action"]
