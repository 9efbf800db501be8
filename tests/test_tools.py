"""The scripts in tools/ start as Detectron2's do, without naming Python."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[1] / "tools"


def test_every_script_is_executable():
    assert {os.access(script, os.X_OK) for script in TOOLS.glob("*.py")} == {True}


@pytest.mark.parametrize("name", ["lazyconfig_train_net.py", "demo.py"])
def test_a_script_runs_by_its_own_name(name):
    activated = os.environ | {"PATH": str(Path(sys.executable).parent)}
    assert subprocess.check_output([TOOLS / name, "--help"], env=activated).startswith(b"usage:")
