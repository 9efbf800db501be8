"""Small models and files that many tests need."""

import json
from fractions import Fraction

import av
import numpy as np
import torch

from surgscene.cli import main, run_command, train_net
from surgscene.config import load_config, plain
from surgscene.modeling.model_file import save_model
from surgscene.modeling.parts import build, describe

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
    return describe(plain(load_config(recipe, overrides).model))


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


def read_jsonl(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def noise(height=48, width=64, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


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
