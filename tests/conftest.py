import os
from pathlib import Path

import pytest
import timm
import torch
from helpers import TINY_RT, save_untrained, shake, spec_of
from hypothesis import settings

from surgscene.modeling.model_file import save_model
from surgscene.modeling.parts import build

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Tests import onnxruntime themselves.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Generated data is drawn anew for each test session, away from the user's cache."""
    os.environ["SURGSCENE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    if not os.environ.get("SURGSCENE_TEST_DATA"):
        pytest.skip("SURGSCENE_TEST_DATA does not name a folder of real data and reference outputs")
    return Path(os.environ["SURGSCENE_TEST_DATA"]).resolve()


@pytest.fixture
def real_data(shared, monkeypatch):
    monkeypatch.setenv("DETECTRON2_DATASETS", str(shared / "data"))
    return shared / "data"


@pytest.fixture(scope="session")
def segmenter(tmp_path_factory):
    """An untrained segmentation model's file."""
    torch.manual_seed(0)
    spec = spec_of("generated/tafe_tiny", "model.input_size=[64,96]")
    return save_untrained(tmp_path_factory.mktemp("segmenter") / "model.safetensors", spec)


@pytest.fixture(scope="session")
def video_model(tmp_path_factory):
    """An untrained streaming HCT that carries a detector."""
    torch.manual_seed(0)
    spec = spec_of("psi_ava/hct_rt", *TINY_RT, "model.box_threshold=0.1")
    spec |= {"detector": spec_of("generated/detector"), "detector_id": "untrained"}
    model = shake(build(spec))
    model.detector.network.decoder.class_head.bias.zero_()  # So that it finds boxes.
    path = tmp_path_factory.mktemp("video_model") / "model.safetensors"
    save_model(path, spec, model.state_dict())
    return path


@pytest.fixture
def without_hub(monkeypatch):
    """timm's pretrained models have their layout but random weights, so nothing is downloaded."""
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained=False, **k: create(name, **k))
