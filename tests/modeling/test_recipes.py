"""Every recipe loads, saves and reloads; every distinct model takes a training step."""

import json
from pathlib import Path

import pytest
import torch
from detectron2.config import LazyCall as L
from detectron2.config import LazyConfig, instantiate
from detectron2.modeling.backbone import BasicStem, ResNet
from detectron2.structures import BitMasks, Boxes, Instances
from detectron2.utils.events import EventStorage
from helpers import model_of, noise
from torch.utils._python_dispatch import TorchDispatchMode

from surgscene import Predictor
from surgscene.config import load_config, plain, recipes
from surgscene.data.datasets import READERS
from surgscene.modeling.model_file import save_model
from surgscene.modeling.parts import build, describe, with_classes

ROOT = Path(__file__).parents[2]
CONFIGS = [*recipes().values(), *sorted(ROOT.glob("projects/*/configs/*.py"))]
_stepped = set()


def frame_item(size, objects=1):
    masks = torch.zeros(objects, *size, dtype=torch.bool)
    masks[:, 8:40, 16:48] = True
    truth = Instances(
        size, gt_classes=torch.ones(objects, dtype=torch.long), gt_masks=BitMasks(masks)
    )
    truth.gt_boxes = Boxes(torch.tensor([[16.0, 8, 48, 40]] * objects))
    return {
        "image": torch.randint(256, (3, *size), dtype=torch.uint8),
        "instances": truth,
        "sem_seg": masks.any(0).byte(),
    }


def clip_item(model):
    box = torch.tensor([[0.1, 0.2, 0.5, 0.6]])
    return {
        "frames": torch.randint(256, (2, 3, *model.input_size), dtype=torch.uint8),
        "clip": torch.arange(model.network.trunk.frames) % 2,
        "proposals": {"boxes": box, "scores": torch.ones(1), "features": torch.randn(1, 256)},
        "truth": {"boxes": box, "instrument": [1], "actions": [[0, 2]]},
        "phase": 1,
        "step": 0,
    }


def step(model, batch):
    with EventStorage():
        loss = sum(model.train()(batch).values())
    loss.backward()
    assert loss.isfinite()
    return [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_recipe_loads_saves_reloads_and_trains(path, tmp_path):
    config = load_config(path)
    LazyConfig.save(config, str(tmp_path / "config.yaml"))
    reloaded = load_config(tmp_path / "config.yaml")
    assert plain(reloaded) == plain(config)
    assert {config.dataloader[part].dataset.names for part in ("train", "test")} <= READERS.keys()
    assert 0 < instantiate(reloaded.lr_multiplier)(0.5) <= 1

    reloaded.model.input_size = [32, 32] if config.dataloader.train.task == "workflow" else [64, 96]
    spec = describe(plain(reloaded.model))
    is_video = isinstance(spec["classes"], dict)
    # Recipes that differ only in their data have one model.
    kind = json.dumps(with_classes(spec, list(spec["classes"]) if is_video else []), sort_keys=True)
    if kind in _stepped:
        return
    _stepped.add(kind)
    model = build(spec)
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
    config = load_config(
        "generated/tafe_tiny", [f"model.network.backbone.name={name}"] if name else []
    )
    if name is None:
        config.model.network.backbone = L(ResNet)(
            stem=L(BasicStem)(norm="FrozenBN"),
            stages=L(ResNet.make_default_stages)(depth=18, norm="FrozenBN"),
            out_features=["res2", "res3", "res4", "res5"],
        )
    assert step(build(describe(plain(config.model))), [frame_item((64, 96))]) == []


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
