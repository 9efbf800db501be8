"""Small models and files that many tests need."""

import json
import shutil
import signal
import threading
from contextlib import contextmanager
from fractions import Fraction
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances

from surgscene.cli import main, run_command, train_net
from surgscene.config import get_config, plain
from surgscene.data.catalog import load_dataset
from surgscene.engine.trainer import Trainer
from surgscene.evaluation import scoring
from surgscene.io.predictions_file import from_line, to_line
from surgscene.io.tensor_file import read_tensors
from surgscene.modeling.model_file import save_model
from surgscene.modeling.parts import build, describe
from surgscene.structures.tasks import task_group
from surgscene.visualization.overlay import truth_of

# A few steps on few frames, for tests of the engine and not of learning.
BRIEF = [
    "train.max_iter=4",
    "train.log_period=1",
    "train.eval_period=0",
    "model.input_size=[64,96]",
    "dataloader.train.total_batch_size=2",
    "dataloader.train.dataset.names=generated_scenes_val",
    "dataloader.test=null",
]
TINY_RT = [
    "model.input_size=[32,32]",
    "model.network.trunk.backbone.name=test_resnet",
    "model.network.trunk.frames=4",
    "model.network.trunk.cells=[1,1]",
    "model.network.trunk.width=48",
    "model.network.feature_width=32",
]


def spec_of(recipe, *overrides):
    return describe(plain(get_config(recipe, overrides).model))


def model_of(recipe, *overrides):
    return build(spec_of(recipe, *overrides))


def shake(model, size=0.05):
    """Moves every weight off its start, where many are zero and would hide a fault."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += size * torch.randn_like(parameter)
    return model


def save_untrained(path, spec):
    save_model(path, spec, shake(build(spec)).state_dict())
    return path


def official_state(shared, name):
    keys = json.loads((shared / "reference" / f"{name}.weights.json").read_text())
    return {
        key: (
            w["mean"] + w["std"] * np.random.RandomState(w["seed"]).standard_normal(w["shape"])
        ).astype(np.float32)
        for key, w in keys.items()
    }


def cli(*arguments):
    return main([str(argument) for argument in arguments])


def succeed(*arguments):
    assert cli(*arguments) == 0


def cli_json(capsys, *arguments):
    capsys.readouterr()
    succeed(*arguments, "--json")
    return json.loads(capsys.readouterr().out)


def train_net_cli(*arguments):
    return run_command(train_net, [str(argument) for argument in arguments])


def refused(capsys, status, *causes):
    """The command failed with a message that names each cause, and no traceback."""
    message = capsys.readouterr().err
    assert status == 1
    assert "Traceback" not in message
    for cause in causes:
        assert str(cause) in message[message.rindex("error: ") :]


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
    found = {"boxes": box, "scores": torch.ones(1), "classes": torch.zeros(1).long()}
    return {
        "frames": torch.randint(256, (2, 3, *model.input_size), dtype=torch.uint8),
        "clip": torch.arange(model.network.trunk.frames) % 2,
        "proposals": found | {"features": torch.randn(1, model.network.feature_width)},
        "truth": {"boxes": box, "instrument": [1], "actions": [[0, 1]]},
        "phase": 1,
        "step": 0,
        "height": 50,
        "width": 80,
    }


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def truth_line(record, classes):
    return json.loads(to_line(truth_of(record, classes)))


def score(dataset, lines, task, resamples=0):
    """Of predictions in the form that their file has."""
    return scoring.score(dataset, map(from_line, lines), task_group(task), resamples)


def noise(height=48, width=64, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


@contextmanager
def serving(folder, handler=SimpleHTTPRequestHandler):
    """Yields the host and port of a plain web server for the folder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=folder)) as server:
        server.handle_error = lambda *_: None  # A client may hang up early.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def signal_at(monkeypatch, iteration, number=signal.SIGTERM):
    step = Trainer.run_step

    def interrupted(self):
        if self.iter == iteration:
            signal.raise_signal(number)
        step(self)

    monkeypatch.setattr(Trainer, "run_step", interrupted)


def same_weights(first, second):
    first, second = (read_tensors(folder / "model.safetensors") for folder in (first, second))
    return all(torch.equal(first[key], second[key]) for key in first)


def label_scenes(folder, rename=lambda name: name, order=(0, 1, 2), videos=3):
    """A lab's folder of generated scenes in COCO's layout, with its classes in any order."""
    dataset = load_dataset("generated_scenes_val")
    records = [r for r in dataset.records if r["video"] in dataset.videos()[:videos]]
    folder.mkdir(parents=True, exist_ok=True)
    for record in records:
        shutil.copy(record["file_name"], folder)
    content = {
        "categories": [
            {"id": number, "name": rename(dataset.classes["instances"][index])}
            for number, index in enumerate(order)
        ],
        "images": [
            {"id": r["image_id"], "file_name": Path(r["file_name"]).name, "video_id": r["video"]}
            for r in records
        ],
        "annotations": [
            item | {"image_id": r["image_id"], "category_id": order.index(item["category_id"])}
            for r in records
            for item in r["annotations"]
        ],
    }
    (folder / "labels.json").write_text(json.dumps(content))
    return folder


def write_video(path, times, size=(48, 64), rotation=0, options=None, **metadata):
    """Frame n is grey at level 4 * n modulo 240, with a white top-left corner."""
    path.parent.mkdir(parents=True, exist_ok=True)
    muxing = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", container_options=muxing) as container:
        container.metadata.update(metadata)
        stream = container.add_stream("libx264", 25, {"crf": "10", "bf": "0", **(options or {})})
        stream.height, stream.width = size
        stream.codec_context.time_base = Fraction(1, 600)
        for index, time in enumerate(times):
            picture = np.full((*size, 3), 4 * index % 240, np.uint8)
            picture[:8, :8] = 255
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts, frame.time_base = round(600 * time), Fraction(1, 600)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if rotation:  # The track header's display matrix, as a phone writes it.
        data = bytearray(path.read_bytes())
        at = data.index(b"tkhd") + 44
        cos, sin = (round(f(np.radians(rotation)) * 65536) for f in (np.cos, np.sin))
        data[at : at + 20] = np.array([cos, sin, 0, -sin, cos], ">i4").tobytes()
        path.write_bytes(data)
    return path
