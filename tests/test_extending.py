"""What a Detectron2 researcher does. The manual's test runs the example in docs/extending.md."""

import json
import random
import subprocess
import sys
from functools import partial
from importlib.resources import files
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from detectron2.checkpoint import DetectionCheckpointer
from detectron2.config import LazyCall as L
from detectron2.config import instantiate
from detectron2.data import (
    DatasetCatalog,
    DatasetMapper,
    MetadataCatalog,
    build_detection_train_loader,
    get_detection_dataset_dicts,
)
from detectron2.data.transforms import Resize
from detectron2.engine import HookBase
from detectron2.evaluation import COCOEvaluator
from detectron2.utils.events import EventStorage
from detectron2.utils.visualizer import Visualizer
from helpers import (
    BRIEF,
    cli,
    clip_item,
    frame_item,
    noise,
    read_jsonl,
    refused,
    save_untrained,
    spec_of,
    succeed,
)
from PIL import Image

from surgscene import Predictor, UserError, get_config
from surgscene.config import plain, recipes
from surgscene.data.catalog import load_dataset
from surgscene.data.clips import clip_files
from surgscene.engine.evaluate import evaluate_config
from surgscene.engine.train import train
from surgscene.engine.trainer import Trainer
from surgscene.io.images import read_image
from surgscene.io.migrations import parts_in
from surgscene.io.tensor_file import read_tensors
from surgscene.modeling.model_file import SHIPPED, model_header
from surgscene.modeling.parts import build, describe, register_part
from surgscene.modeling.query.afe import AFE
from surgscene.modeling.weights.loading import fitted_to, source_header
from surgscene.modeling.weights.warm_start import load_initial

SCENES = "generated_scenes_val"
HEAD = f"""
from functools import partial
import torch
from detectron2.config import LazyCall as L
from surgscene import get_config
config = get_config("generated/tafe_tiny", {BRIEF})
"""
AS_AFE = "config.model.network.encoder.afe = L(Block)"
BLOCK = """
import torch

class Block(torch.nn.Sequential):
    def __init__(self, width, norm, size=(3, 3)):
        assert isinstance(size, tuple)
        super().__init__(torch.nn.Conv2d(width, width, size, padding=1), norm(num_channels=width))
"""


@pytest.fixture
def config(tmp_path):
    return get_config("generated/tafe_tiny", [*BRIEF, f"train.output_dir={tmp_path}/run"])


def command(folder, *arguments):
    """In a new process, which has seen no config."""
    program = [Path(sys.executable).with_name("surgscene"), *arguments]
    return subprocess.run(program, cwd=folder, capture_output=True, text=True)


def test_a_recipe_in_ones_own_config_whole_or_in_parts(tmp_path):
    parts = "model, dataloader, optimizer = config.model, config.dataloader, config.optimizer\n"
    parts += "lr_multiplier, train = config.lr_multiplier, config.train\ndel config"
    for name, ending in (("whole", ""), ("parts", parts)):
        (tmp_path / f"{name}.py").write_text(f"{HEAD}config.model.input_size = [32, 64]\n{ending}")
        mine = get_config(tmp_path / f"{name}.py", ["model.network.width=32"])
        assert (mine.dataloader.train.mapper.size, mine.model.network.encoder.width) == (
            [32, 64],
            32,
        )
    assert get_config("generated/tafe_tiny.py").model.input_size == [128, 192]


@pytest.mark.parametrize("in_module", [True, False])
def test_a_model_names_the_module_of_its_parts_and_never_imports_it(tmp_path, in_module):
    name = "lab_blocks" if in_module else "lab_config"
    (tmp_path / "lab_blocks.py").write_text(f"{BLOCK}open('imported', 'w').close()")
    (tmp_path / "lab_config.py").write_text(
        HEAD
        + ("from lab_blocks import Block" if in_module else BLOCK)
        + f"\n{AS_AFE}(width=64, norm=partial(torch.nn.GroupNorm, 4))"
    )
    assert command(tmp_path, "train", "--config", "lab_config.py", "-o", "run").returncode == 0
    (tmp_path / "imported").unlink(missing_ok=True)
    Image.fromarray(noise()).save(tmp_path / "a.png")
    predict = ["predict", "a.png", "--model", "run", "-o", "out"]
    message = command(tmp_path, *predict).stderr
    assert ("--import lab_blocks" if in_module else "needs Block") in message
    assert "Traceback" not in message and not (tmp_path / "imported").exists()
    assert command(tmp_path, *predict, "--import", f"{name}.py").returncode == 0


@pytest.mark.parametrize(
    "name",
    [
        "os:system",
        "torch.nn.modules.module:warnings.warn",
        "torch.fx.graph_module:GraphModule",
        "detectron2.modeling.backbone.build:build_backbone.__globals__.get",
        "surgscene.io.files:write_json",
    ],
)
def test_a_model_file_cannot_name_other_code(name):
    with pytest.raises(UserError, match="not a part of surgscene"):
        build({"part": name})


def test_a_registered_part_does_not_replace_a_librarys_of_the_same_name():
    register_part(type("Softsign", (torch.nn.Identity,), {}))
    assert type(build({"part": "torch.nn.modules.activation:Softsign"})) is torch.nn.Softsign


def test_a_lazy_call_of_a_partial_is_stored():
    spec = describe({"_target_": partial(torch.nn.LayerNorm, eps=0.5), "normalized_shape": 3})
    assert build(json.loads(json.dumps(spec))).eps == 0.5


def test_a_backbone_from_the_registry_trains_resumes_and_loads_anywhere(tmp_path):
    (tmp_path / "mine.py").write_text(f"""{HEAD}
from detectron2.config import get_cfg
from detectron2.layers import ShapeSpec
from detectron2.modeling import BACKBONE_REGISTRY
settings = get_cfg()
settings.MODEL.RESNETS.update(DEPTH=18, RES2_OUT_CHANNELS=64, OUT_FEATURES=["res2", "res4", "res5"])
builder = BACKBONE_REGISTRY.get("build_resnet_backbone")
config.model.network.backbone = L(builder)(cfg=settings, input_shape=ShapeSpec(channels=3))
config.train.init_checkpoint = "timm://"
""")
    succeed("train", "--config", tmp_path / "mine.py", "-o", tmp_path / "run", "train.max_iter=1")
    resumed = command(
        tmp_path,
        "train",
        "--config",
        "run/config.yaml",
        "-o",
        "run",
        "--resume",
        "train.max_iter=2",
    )
    assert resumed.returncode == 0, resumed.stderr
    assert command(tmp_path, "evaluate", "--model", "run", "--dataset", SCENES).returncode == 0


def test_a_lambda_trains_and_its_config_loads_the_model(tmp_path):
    (tmp_path / "mine.py").write_text(
        f"{HEAD}{BLOCK}{AS_AFE}(width=64, norm=lambda num_channels: torch.nn.ReLU())"
    )
    succeed("train", "--config", tmp_path / "mine.py", "-o", tmp_path / "run")
    assert len(
        Predictor.from_config(tmp_path / "run/config.yaml", tmp_path / "run", threshold=0)(noise())[
            "instances"
        ]
    )
    message = command(
        tmp_path, "evaluate", "--model", "run", "--dataset", SCENES, "--import", "mine"
    ).stderr
    assert "model.network.encoder.afe.norm was a Python object" in message


def distinct_recipes_with_a_timm_backbone():
    found = {}
    for recipe in recipes():
        config = get_config(recipe)
        parts = [part["part"] for part in parts_in(describe(plain(config.model)))]
        if "TimmBackbone" in parts:
            kind = (*parts[1:], bool(config.model.get("network", {}).get("detail")))
            found.setdefault((kind, config.train.init_checkpoint), recipe)
    return list(found.values())


@pytest.mark.parametrize("name", ["test_convnext", "test_vit"])
def test_a_backbones_name_is_the_only_edit_in_every_recipe(name, without_hub):
    for recipe in distinct_recipes_with_a_timm_backbone():
        config = get_config(
            recipe, [f"model.network.backbone.name={name}", "model.input_size=[64,96]"]
        )
        spec, start = describe(plain(config.model)), config.train.init_checkpoint or "timm://"
        load_initial(model := build(fitted_to(spec, source_header(start))), start)
        assert (model.backbone.architecture, model.backbone.last_norm) == (name, True), recipe
        batch = [clip_item(model)] * 2 if model.reads_clips else [frame_item((64, 96))]
        with EventStorage():
            assert sum(model.train()(batch).values()).isfinite(), recipe


def test_a_fine_tune_with_another_backbone_and_block_keeps_the_rest(without_hub):
    config = get_config("own/segmenter", ["model.network.backbone.name=test_convnext"])
    config.model.network.encoder.afe = L(torch.nn.Conv2d)(
        in_channels=128, out_channels=128, kernel_size=1
    )
    load_initial(model := build(describe(plain(config.model))), str(SHIPPED))
    key = "network.decoder.mask_head.layers.0.weight"
    assert torch.equal(model.state_dict()[key], read_tensors(SHIPPED)[key].float())


def test_a_model_file_has_its_defaults_written_out_and_no_loss(tmp_path, monkeypatch):
    path = save_untrained(tmp_path / "a.safetensors", spec_of("generated/tafe_tiny"))
    expected = Predictor(path, 0)(noise())["instances"].scores
    monkeypatch.setattr(AFE.__init__, "__defaults__", (("anatomy",), 3, (3,), False, False))
    assert torch.equal(Predictor(path, 0)(noise())["instances"].scores, expected)
    hct = save_untrained(tmp_path / "b.safetensors", spec_of("generated/hct"))
    assert "riterion" not in json.dumps(
        [model_header(path), model_header(hct), list(read_tensors(hct))]
    )


class Counting(HookBase):
    def __init__(self, by, state=int):
        self.by, self.total, self.state = by, 0, state

    def after_step(self):
        self.total += self.by
        self.trainer.storage.put_scalar(f"total{self.by}", self.total, smoothing_hint=False)

    def state_dict(self):
        return {"total": self.state(self.total)}

    def load_state_dict(self, state):
        self.total = state["total"]


def test_a_model_that_is_no_meta_architecture_of_ours_is_refused_by_name(config):
    config.model = L(torch.nn.Linear)(in_features=1, out_features=1)
    with pytest.raises(UserError, match=r"model is Linear.*subclass of"):
        train(config)


def test_hooks_run_and_each_keeps_its_state(config, tmp_path):
    config.train.hooks = [L(Counting)(by=1), L(Counting)(by=10)]
    train(config)
    config.train.max_iter = 6
    train(config, resume=True)
    last = read_jsonl(tmp_path / "run/metrics.json")[-1]
    assert (last["total1"], last["total10"]) == (6, 60)


def test_a_hook_whose_state_could_not_be_read_costs_no_training(config, tmp_path):
    config.train.hooks = [L(Counting)(by=1, state=count)]
    with pytest.raises(UserError, match="without the state of Counting"):
        train(config)
    assert Predictor(tmp_path / "run/model_final.pth").classes
    config.train.update(hooks=[L(print)()], output_dir=str(tmp_path / "other"))
    with pytest.raises(UserError, match="list of Detectron2's HookBase"):
        train(config)


class Announcing(Trainer):
    def __init__(self, *usual, word):
        super().__init__(*usual)
        self.word = word

    def run_step(self):
        super().run_step()
        self.storage.put_scalar(self.word, self.iter, smoothing_hint=False)


def test_the_trainer_can_be_swapped(config, tmp_path):
    config.train.trainer = L(Announcing)(word="mine")
    train(config)
    assert read_jsonl(tmp_path / "run/metrics.json")[-1]["mine"] == 3


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("max_itr = 5", "max_iter"),
        ("amp.precision = 'bf16'", "train.amp.precision"),
        ("ddp.statc_graph = True", "static_graph"),
    ],
)
def test_an_unknown_key_under_train_is_refused(tmp_path, line, cause):
    (tmp_path / "mine.py").write_text(f"{HEAD}config.train.{line}")
    with pytest.raises(UserError, match=cause):
        get_config(tmp_path / "mine.py")


def test_detectron2s_own_train_dict_and_a_registered_set_on_two_processes(tmp_path):
    theirs = files("detectron2") / "model_zoo/configs/common/train.py"
    (tmp_path / "mine.py").write_text(f"""{HEAD}
from detectron2.config import LazyConfig
from detectron2.data import DatasetCatalog, MetadataCatalog
config.train = LazyConfig.load({str(theirs)!r}).train
config.train.update(device="cpu", max_iter=2)
config.train.ddp.fp16_compression = True
DatasetCatalog.register("mine", lambda: DatasetCatalog.get({SCENES!r})[:4])
MetadataCatalog.get("mine").thing_classes = ["organ", "shaft", "thread"]
config.dataloader.train.dataset.names = "mine"
""")
    done = command(tmp_path, "train", "--config", "mine.py", "--num-gpus", "2", "-o", "run")
    assert done.returncode == 0, done.stderr
    assert read_jsonl(tmp_path / "run/metrics.json")[-1]["skipped_steps"] == 0


def test_a_registered_set_has_phases_and_actions(tmp_path, capsys):
    (tmp_path / "case").mkdir()
    entries = []
    for second in range(3):
        Image.fromarray(noise(seed=second)).save(path := tmp_path / f"case/frame_{second:03}.png")
        tool = {"bbox": [1, 2, 30, 40], "bbox_mode": 0, "category_id": 0, "actions": [second % 2]}
        entries.append({"file_name": str(path), "phase": second // 2, "annotations": [tool]})
    DatasetCatalog.register("lab_operations", lambda: entries)
    classes = {
        "thing_classes": ["hook"],
        "phase_classes": ["open", "close"],
        "action_classes": ["cut", "pull"],
    }
    MetadataCatalog.get("lab_operations").set(**classes)
    dataset = load_dataset("lab_operations")
    assert {
        task: n.tolist() for task, n in dataset.label_counts().items() if task != "instances"
    } == {"phase": [2, 1], "instrument": [3], "action": [2, 1]}
    assert clip_files(dataset.records[2], 3) == [entry["file_name"] for entry in entries]

    detector = save_untrained(tmp_path / "detector.safetensors", spec_of("generated/detector"))
    succeed("propose", "--model", detector, "--dataset", "lab_operations", "-o", tmp_path / "boxes")
    options = [
        "dataloader.train.dataset.names=lab_operations",
        "dataloader.test=null",
        "train.max_iter=1",
    ]
    succeed(
        "train",
        "--config",
        "generated/hct",
        *options,
        f"train.proposals={tmp_path}/boxes",
        "-o",
        tmp_path / "run",
    )
    assert Predictor(tmp_path / "run").classes == {
        "phase": ["open", "close"],
        "instrument": ["hook"],
        "action": ["cut", "pull"],
    }
    entries[0]["phase"] = 2
    refused(
        capsys,
        cli("check", "--dataset", "lab_operations", "-o", tmp_path),
        "phase label 2",
        "phase_classes",
    )


def test_detectron2s_coco_evaluator_in_a_config_agrees_with_ours(tmp_path):
    model = Path(__file__).parent / "stored/version_1/segmenter"
    config = get_config(
        model / "config.yaml", [f"train.init_checkpoint={model}", f"train.output_dir={tmp_path}"]
    )
    evaluate_config(config)
    config.dataloader.evaluator = [
        L(COCOEvaluator)(dataset_name=SCENES, output_dir=str(tmp_path), use_fast_impl=False)
    ]
    evaluate_config(config)
    ours, theirs = (
        json.loads((tmp_path / f"evaluation/{n}/results.json").read_text()) for n in "12"
    )
    for name in ("bbox/AP", "segm/AP", "segm/AP-organ"):
        assert theirs[name] == pytest.approx(ours[name], abs=0.01) and ours[name] > 1


def test_detectron2s_checkpointer_both_ways(config, tmp_path):
    train(config)
    model = instantiate(config.model)
    checkpointer = DetectionCheckpointer(model, str(tmp_path))
    checkpointer.load(str(tmp_path / "run/model_final.pth"))
    trained = read_tensors(tmp_path / "run/model.safetensors")
    torch.testing.assert_close(model.state_dict(), trained, check_stride=False)
    checkpointer.save("theirs")
    fresh = instantiate(config.model)
    assert load_initial(fresh, str(tmp_path / "theirs.pth"))
    torch.testing.assert_close(fresh.state_dict(), trained, check_stride=False)


@pytest.mark.parametrize("their_loader", [False, True])
def test_detectron2s_mapper_and_loader_train(config, tmp_path, their_loader):
    mapper = L(DatasetMapper)(
        is_train=True,
        augmentations=[L(Resize)(shape=[64, 96])],
        image_format="RGB",
        use_instance_mask=True,
        instance_mask_format="bitmask",
    )
    config.dataloader.train.mapper = mapper
    if their_loader:
        dicts = L(get_detection_dataset_dicts)(names=SCENES)
        config.dataloader.train = L(build_detection_train_loader)(
            dataset=dicts, mapper=mapper, total_batch_size=2
        )
    train(config)
    rows = read_jsonl(tmp_path / "run/metrics.json")
    assert rows[-1]["skipped_steps"] == 0 and 0 < rows[-1]["loss_dice"] < rows[0]["loss_dice"]


def test_detectron2s_visualizer_draws_our_labels_and_results(segmenter):
    record, metadata = DatasetCatalog.get(SCENES)[0], MetadataCatalog.get(SCENES)
    frame = read_image(record["file_name"])
    found = Predictor(segmenter, 0, 3, device="cpu")(frame)["instances"]
    for drawn in (
        Visualizer(frame, metadata).draw_dataset_dict(record),
        Visualizer(frame, metadata).draw_instance_predictions(found),
    ):
        assert drawn.get_image().shape == frame.shape and (drawn.get_image() != frame).mean() > 0.02


def test_the_library_leaves_the_callers_generators_alone(config, tmp_path):
    def draws():
        return random.random(), np.random.rand(), torch.rand(1).item()

    def seed():
        random.seed(7), np.random.seed(7), torch.manual_seed(7)

    load_dataset(SCENES), seed()
    expected = draws()
    seed()
    train(config)
    Predictor(tmp_path / "run")(noise()), Predictor.from_config("generated/tafe_tiny")
    succeed("export", "--model", tmp_path / "run", "-o", tmp_path / "a.onnx")
    assert draws() == expected
