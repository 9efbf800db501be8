import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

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
