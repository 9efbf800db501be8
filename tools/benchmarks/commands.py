"""Whole commands, start-up included. Each function returns one step."""

import atexit
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from peers import Step

from surgscene.data.datasets import load_dataset

_SECONDS = ["psi_ava_fold1_train", "psi_ava_fold1_val"]


def _python(*arguments: object) -> Step:
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def show_help() -> Step:
    return _python("-m", "surgscene", "--help")


def first_prediction() -> Step:
    return _python(
        "-c", "import numpy, surgscene; surgscene.Predictor()(numpy.zeros((480, 854, 3), 'uint8'))"
    )


def load_labels() -> Step:
    return _python(
        "-c", f"from surgscene.data.datasets import load_dataset; load_dataset({_SECONDS})"
    )


def score() -> Step:
    """Phase and step for all 73,617 seconds of PSI-AVA, with intervals."""
    path, rng = Path(tempfile.mkdtemp(), "predictions.jsonl"), np.random.default_rng(0)
    atexit.register(shutil.rmtree, path.parent)
    with open(path, "w") as file:
        for record in load_dataset(_SECONDS).records:
            chances = {
                "phase": rng.random(11).round(6).tolist(),
                "step": rng.random(21).round(6).tolist(),
            }
            print(
                json.dumps({"video": record["video"], "frame": record["frame"]} | chances),
                file=file,
            )
    return _python("-m", "surgscene", "score", path, "--json", "--dataset", *_SECONDS)
