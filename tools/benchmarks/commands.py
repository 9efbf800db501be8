"""Whole commands, start-up included. Each function returns one step."""

import atexit
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import av
import cv2
import numpy as np
from peers import Step

from surgscene.data.catalog import load_dataset
from surgscene.data.synthetic.scenes import draw_scene

_SECONDS = ["psi_ava_fold1_train", "psi_ava_fold1_val"]


def _python(*arguments: object) -> Step:
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True
    )


def _scratch(name: str) -> Path:
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    return Path(folder, name)


def show_help() -> Step:
    return _python("-m", "surgscene", "--help")


def first_prediction() -> Step:
    return _python(
        "-c", "import numpy, surgscene; surgscene.Predictor()(numpy.zeros((480, 854, 3), 'uint8'))"
    )


def load_labels() -> Step:
    return _python(
        "-c", f"from surgscene.data.catalog import load_dataset; load_dataset({_SECONDS})"
    )


def score() -> Step:
    """Phase and step for all 73,617 seconds of PSI-AVA, with intervals."""
    path, rng = _scratch("predictions.jsonl"), np.random.default_rng(0)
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


def predict_video(seconds: int, rate: int, fps: float) -> Step:
    """The shipped model on a drifting generated scene in 480p, filmed at `rate` frames a second."""
    path = _scratch("video.mp4")
    scene = cv2.resize(draw_scene(np.random.default_rng(0))[0], (854, 480))
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate, {"preset": "ultrafast"})
        stream.height, stream.width = scene.shape[:2]
        for index in range(seconds * rate):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(scene, index, 1))))
        container.mux(stream.encode())
    return _python("-m", "surgscene", "predict", path, "--fps", fps, "-o", path.with_suffix(""))
