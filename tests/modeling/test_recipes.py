"""Every recipe loads, saves and reloads; every distinct model takes a training step."""

import json
from functools import cache
from pathlib import Path

import pytest
import timm
import torch
from detectron2.config import LazyCall as L
from detectron2.config import instantiate
from detectron2.modeling.backbone import BasicStem, ResNet
from detectron2.utils.events import EventStorage
from helpers import clip_item, frame_item, model_of, noise, save_untrained
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.models.video import mvit_v2_s

from surgscene import Predictor
from surgscene.config import config_as_data, get_config, plain, recipes
from surgscene.data.public import READERS
from surgscene.engine.preparation import only_tasks
from surgscene.io.config_file import write_config
from surgscene.io.migrations import parts_in
from surgscene.modeling.model_file import save_model
from surgscene.modeling.parts import build, describe, with_classes
from surgscene.modeling.weights.loading import fitted_to, source_header
from surgscene.modeling.weights.warm_start import load_initial

ROOT = Path(__file__).parents[2]
CONFIGS = [*recipes().values(), *sorted(ROOT.glob("projects/*/configs/*.py"))]
COCO = [f"class{number}" for number in range(80)]
_stepped = set()


def step(model, batch):
    with EventStorage():
        loss = sum(model.train()(batch).values())
    loss.backward()
    assert loss.isfinite()
    return [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None]


def small_spec(config):
    """As training describes the model, but for small frames."""
    is_video = config.dataloader.train.task == "workflow"
    config.model.input_size = [32, 32] if is_video else [64, 96]
    if is_video and config.train.tasks:
        config.model.classes = only_tasks(plain(config.model.classes), config.train.tasks, "It")
    return describe(plain(config.model))


@pytest.fixture(scope="module")
def start_of(tmp_path_factory):
    """Gives a file with the layout of what a recipe's `train.init_checkpoint` names."""
    folder = tmp_path_factory.mktemp("starts")

    def ours(config, name):
        return str(save_untrained(folder / f"{name}.safetensors", small_spec(config)))

    @cache
    def stand_in(source):
        if source.startswith("torchvision://"):
            torch.save(mvit_v2_s().state_dict(), folder / "mvit.pth")
            return str(folder / "mvit.pth")
        if source.startswith("https://"):  # test_official.py holds the translation of their keys.
            kind = "mask2former" if "mask2former" in source else "maskdino"
            return ours(get_config(f"endoscapes/{kind}_r50", [f"model.classes={COCO}"]), kind)
        if source == "output/stage1":
            return ours(get_config(ROOT / "projects/HCT/configs/stage1_phase_step.py"), "stage1")
        return source

    return stand_in


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_recipe_loads_saves_reloads_starts_and_trains(path, tmp_path, start_of, without_hub):
    config = get_config(path)
    write_config(tmp_path / "config.yaml", config_as_data(config))
    reloaded = get_config(tmp_path / "config.yaml")
    assert plain(reloaded) == plain(config)
    assert {config.dataloader[part].dataset.names for part in ("train", "test")} <= READERS.keys()
    assert 0 < instantiate(reloaded.lr_multiplier)(0.5) <= 1

    spec, source = small_spec(reloaded), start_of(reloaded.train.init_checkpoint or "")
    if source == "timm://":
        assert all(
            timm.is_model_pretrained(part["name"]) for part in parts_in(spec) if "name" in part
        )
    is_video = isinstance(spec["classes"], dict)
    if source.endswith("mvit.pth"):  # Kinetics' position tables fit only its own size.
        spec["network"]["trunk"]["size"] = config.model.input_size
    # Recipes that differ only in their data have one model.
    kind = with_classes(spec, list(spec["classes"]) if is_video else []), source
    if (kind := json.dumps(kind, sort_keys=True, default=list)) in _stepped:
        return
    _stepped.add(kind)
    if source:
        spec = fitted_to(spec, source_header(source))
        load_initial(model := build(spec), source)
    if not source or source.endswith("mvit.pth"):
        model = build(spec := small_spec(reloaded))
    batch = [clip_item(model), clip_item(model)] if is_video else [frame_item((64, 96))]
    assert step(model, batch) == []  # DistributedDataParallel needs a gradient for each.
    if path in recipes().values():
        save_model(tmp_path / "model.safetensors", spec, model.state_dict())
        before, after = (
            Predictor(m, 0, 5)(noise()) for m in (model, tmp_path / "model.safetensors")
        )
        assert torch.equal(
            *(x["phase"] if is_video else x["instances"].scores for x in (before, after))
        )
        (tmp_path / "model.safetensors").unlink()


@pytest.mark.parametrize("recipe", ["tafe_tiny", "maskdino_tiny", "detector"])
def test_a_batch_with_no_object_takes_a_normal_step(recipe):
    assert step(model_of(f"generated/{recipe}"), [frame_item((64, 96), 0)] * 2) == []


def test_frames_of_different_sizes_share_a_batch():
    model = model_of("generated/maskdino_tiny")
    batch = [frame_item((70, 50)), frame_item((41, 99), 0)]
    assert step(model, batch) == []
    assert [r["instances"].pred_masks.shape[1:] for r in model.eval()(batch)] == [
        (70, 50),
        (41, 99),
    ]


@pytest.mark.parametrize(
    "name", ["test_vit", "test_convnext", "swin_tiny_patch4_window7_224", None]
)
def test_any_timm_or_detectron2_backbone_works(name):
    config = get_config(
        "generated/tafe_tiny", [f"model.network.backbone.name={name}"] if name else []
    )
    if name is None:
        config.model.network.backbone = L(ResNet)(
            stem=L(BasicStem)(norm="FrozenBN"),
            stages=L(ResNet.make_default_stages)(depth=18, norm="FrozenBN"),
            out_features=["res2", "res3", "res4", "res5"],
        )
    assert step(build(describe(plain(config.model))), [frame_item((64, 96))]) == []


def test_the_recipes_follow_the_papers_losses():
    for recipe, noise_scale in (("tafe_r50_release", 0.01), ("maskdino_r50", 0.4)):
        denoising = model_of(f"endoscapes/{recipe}").network.decoder.denoising
        assert (denoising.box_noise, denoising.label_noise) == (noise_scale, noise_scale / 2)
    assert all(get_config(p).train.balance_classes for p in ROOT.glob("projects/HCT/configs/*.py"))


class HostTraffic(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = [x for x in torch.utils._pytree.tree_leaves(args) if isinstance(x, torch.Tensor)]
        self.operations += [function] * any(x.device.type == "cpu" and x.dim() for x in tensors)
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "recipe", ["generated/tafe_tiny", "generated/maskdino_tiny", "endoscapes/tafe_rt"]
)
def test_a_network_never_touches_the_host_so_it_can_be_a_cuda_graph(recipe):
    # On the meta device, reading any tensor's value raises.
    network = model_of(recipe).network.eval().to("meta")
    images = torch.zeros(1, 3, 224, 448, device="meta")
    with torch.no_grad():
        network(images)
        with HostTraffic() as traffic:
            network(images)
    assert traffic.operations == []
