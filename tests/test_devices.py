"""What can be checked of the GPU path with no GPU."""

import gc
import os
from contextlib import contextmanager
from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from detectron2.utils.events import EventStorage
from helpers import TINY_RT, cli, clip_item, frame_item, model_of, noise, refused, shake, spec_of
from other_device import other_device
from torch.distributed.utils import _to_kwargs

from surgscene import Predictor, UserError, predictor
from surgscene.config import get_config
from surgscene.engine import trainer
from surgscene.engine.launch import launch
from surgscene.engine.train import build_trainer
from surgscene.io.predictions_file import portable
from surgscene.modeling.parts import build
from surgscene.ops import constants
from surgscene.runtime import devices
from surgscene.runtime.cuda_graph import GraphReplay
from surgscene.structures.instances import from_detectron2

SMALL = ["model.input_size=[64,96]"]
RESNET = [*SMALL, "model.network.backbone.name=test_resnet", "model.network.encoder.layers=1"]
RCNN = [*SMALL, "model.backbone.name=test_resnet"]
MODELS = {
    "generated/tafe_tiny": [*SMALL, "model.sem_seg=true"],
    "generated/tafe_semantic_tiny": SMALL,
    "generated/maskdino_tiny": SMALL,
    "generated/detector": SMALL,
    "endoscapes/tafe_rt": SMALL,
    "endoscapes/tafe_r50_release": [*RESNET, "model.network.decoder.layers=1"],
    "endoscapes/cascade_mask_rcnn_r50": RCNN,
    "endovis2018/mask_rcnn_r50": RCNN,
    "generated/hct_plus": ["model.criterion.class_weights={phase: [1, 2]}"],
    "psi_ava/hct_rt": TINY_RT,
}


@pytest.fixture
def device():
    with other_device() as device:
        yield device
    constants._cached.cache_clear()


def test_the_other_device_refuses_what_a_gpu_refuses(device):
    there = torch.arange(3.0).to(device)
    assert (there[torch.tensor([2])] * torch.tensor(2.0)).cpu().tolist() == [4]
    for mistake in (lambda: there + torch.ones(3), lambda: torch.ones(3)[there > 0], there.numpy):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


class ParallelInputs(torch.nn.Module):
    """What DistributedDataParallel does to a batch, through the function that it calls for it."""

    def __init__(self, module, device_ids=None, **_):
        super().__init__()
        self.module, self.device_ids = module, device_ids

    def forward(self, batch):
        if self.device_ids:
            ((batch,),), _ = _to_kwargs((batch,), {}, self.module.device, False)
        return self.module(batch)


@pytest.mark.parametrize("recipe", MODELS)
def test_a_training_step_on_another_device_wherever_the_batch_is(recipe, device, monkeypatch):
    config = get_config(recipe, ["optimizer.fused=false"])
    model = model_of(recipe, *MODELS[recipe])
    batch = (
        [clip_item(model), clip_item(model)]
        if model.reads_clips
        else [frame_item((64, 96)), frame_item((64, 96), 0)]
    )
    monkeypatch.setattr(trainer, "DistributedDataParallel", ParallelInputs)
    with monkeypatch.context() as patch:
        patch.setattr(trainer.comm, "get_world_size", lambda: 2)
        running = build_trainer(config, model.to(device), [batch] * 2)
    assert running.runner.device_ids is None
    before = deepcopy(running.trained[-1]).cpu()
    running.max_iter = 1
    with EventStorage() as running.storage:
        running.before_train()
        running.run_step()
        running.runner.device_ids = [device]  # As in Detectron2's own create_ddp_model.
        running.run_step()
    assert running.skipped == 0 and not torch.equal(running.trained[-1].cpu(), before)


@pytest.mark.parametrize("recipe", MODELS)
def test_prediction_on_another_device_equals_the_cpus(recipe, monkeypatch):
    spec = spec_of(recipe, *MODELS[recipe])
    if isinstance(spec["classes"], dict):
        spec |= {"detector": spec_of("generated/detector"), "box_threshold": 0.0}
        spec["network"]["feature_width"] = 32
    model = shake(build(spec), 0.01)
    if getattr(model, "detector", None):
        model.detector.network.decoder.class_head.bias.zero_()

    def scores():
        running = Predictor(model, 0, 3, mixed_precision=False)
        result = portable(from_detectron2(running(noise()), running.model.task_classes))
        return [*result.task_scores.get("phase", []), *(item.score for item in result.instances)]

    expected = scores()
    with other_device() as device:
        monkeypatch.setattr(predictor, "choose_device", lambda _: device)
        assert expected and scores() == pytest.approx(expected, abs=1e-3)
    constants._cached.cache_clear()


@pytest.fixture
def gpu_in_the_machine(tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: NVIDIA GeForce GTX 1080'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


def old_driver(_):
    raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")


@pytest.mark.parametrize(
    ("built", "capability", "cause"),
    [
        (False, None, "built without CUDA"),
        (True, old_driver, "driver on your system is too old"),
        (True, lambda _: (6, 1), "no code for its architecture, sm_61"),
        (True, lambda _: (12, 0), "no code for its architecture, sm_120"),
    ],
)
def test_a_gpu_that_pytorch_cannot_use_is_explained(
    gpu_in_the_machine, tmp_path, monkeypatch, capsys, built, capability, cause
):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    monkeypatch.setattr(torch.cuda, "get_device_capability", capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90"])
    refused(capsys, cli("train", "--config", "generated/tafe_tiny", "-o", tmp_path / "run"), cause)
    with pytest.warns(UserWarning, match=cause):
        assert devices.choose_device().type == "cpu"
    assert devices.choose_device("cpu", training=True).type == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert devices.choose_device(training=True).type == "cpu"


@pytest.mark.parametrize(("capability", "code"), [((8, 9), "sm_80"), ((12, 0), "compute_90")])
def test_a_gpu_that_it_can_use_is_chosen(gpu_in_the_machine, monkeypatch, capability, code):
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", code])
    assert devices.choose_device(training=True) == torch.device("cuda")


def test_several_processes_cannot_be_given_one_gpu():
    with pytest.raises(UserError, match="CUDA_VISIBLE_DEVICES"):
        launch(print, torch.device("cuda:1"), processes=2)


class StandInCuda:
    """Keeps the rules that CUDA and PyTorch set for a capture, for a machine with two GPUs."""

    def __init__(self):
        self.current_stream, self.state, self.collects = None, {"capturing": False}, []
        self.default_generators = [None, self]
        self.is_spoilt = False

    def CUDAGraph(self):
        return SimpleNamespace(capture_begin=self._begin, capture_end=self._end)

    def _begin(self, capture_error_mode):
        self.captured_on, self.state["capturing"] = self.current_stream, True

    def _end(self):
        self.collects.append(gc.isenabled())
        if self.is_spoilt:
            raise RuntimeError("operation failed due to a previous error during capture")
        self.state["capturing"] = False

    @contextmanager
    def stream(self, stream):
        self.current_stream = stream
        try:
            yield
        finally:
            self.current_stream = None

    def Stream(self, device):
        return device

    def synchronize(self, device):
        pass

    def graphsafe_get_state(self):
        return self.state

    def graphsafe_set_state(self, state):
        self.state = state

    def clone_state(self):
        return dict(self.state)


@pytest.mark.parametrize("fails", [False, True])
def test_a_capture_is_on_the_inputs_gpu_and_leaves_nothing_behind(monkeypatch, fails):
    cuda, images = StandInCuda(), SimpleNamespace(device=torch.device("cuda:1"), shape=(1, 3))
    for name in ("graphsafe_get_state", "graphsafe_set_state", "clone_state"):
        assert hasattr(torch.Generator, name)
    assert hasattr(torch.cuda.CUDAGraph, "capture_begin") and hasattr(
        torch.cuda, "default_generators"
    )

    def forward(_):
        cuda.is_spoilt = fails
        if fails:
            raise RuntimeError("operation not permitted when stream is capturing")

    replay = GraphReplay(forward)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "cuda", cuda)
        replay._capture(images)
    assert (cuda.captured_on, cuda.collects, bool(replay.graphs)) == (
        images.device,
        [False],
        not fails,
    )
    assert cuda.current_stream is None and not cuda.state["capturing"] and gc.isenabled()
