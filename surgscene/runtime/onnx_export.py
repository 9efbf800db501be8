"""ONNX export with standard operators. A graph is written only once it agrees with PyTorch."""

import json
import logging
import os
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from ..errors import UserError
from ..io.files import atomic_write
from ..modeling.hct.network import HCT, Proposals
from ..modeling.model_file import load_network, model_header
from ..modeling.query.network import QueryNetwork
from ..ops.masks import pad_maps, padded_size
from ..ops.randomness import seeded

OPSET = 18
BOX_SLOTS = 12
TOLERANCE = 2e-3  # Of an output's largest value.


class _QueryGraph(nn.Module):
    """uint8 RGB [1, H, W, 3] to each query's class scores, embedding, and box or mask logits."""

    def __init__(self, network: QueryNetwork, size: list[int]) -> None:
        super().__init__()
        self.network, self.size = network, size

    def example(self) -> dict[str, Tensor]:
        return {"image": _pictures(1, self.size)}

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        size = padded_size(self.size, self.network.size_divisibility)
        answers = self.network.answers(
            self.network(pad_maps(image.permute(0, 3, 1, 2).float(), size))
        )
        if answers.masks is not None:
            answers = replace(answers, masks=answers.mask_logits(), kernels=None)
        return {name: x for name, x in vars(answers).items() if x is not None}


class _ClipGraph(nn.Module):
    """uint8 RGB [T, H, W, 3] and the keyframe's boxes to each task's probabilities."""

    def __init__(self, network: HCT, size: list[int]) -> None:
        super().__init__()
        self.network, self.size = network, size

    def example(self) -> dict[str, Tensor]:
        inputs = {"clip": _pictures(self.network.trunk.frames, self.size)}
        if not self.network.reads_boxes:
            return inputs
        return inputs | {
            "boxes": torch.rand(1, BOX_SLOTS, 2, 2).sort(2).values.flatten(2),
            "features": torch.randn(1, BOX_SLOTS, self.network.feature_width),
            "present": torch.rand(1, BOX_SLOTS) < 0.5,
        }

    def forward(self, clip: Tensor, *boxes: Tensor) -> dict[str, Tensor]:
        proposals = Proposals(*(boxes or [clip.new_zeros(1, 0)] * 3))
        encoded = self.network.trunk.encode(clip.permute(0, 3, 1, 2))[None]
        return self.network(encoded, proposals).probabilities()


def _pictures(count: int, size: list[int]) -> Tensor:
    """Smooth random colours, which exercise a network more like a frame than noise does."""
    coarse = nn.functional.interpolate(torch.rand(count, 3, 9, 12), size, mode="bilinear")
    return (255 * coarse).byte().permute(0, 2, 3, 1).contiguous()


def export_onnx(model: Path, output: Path) -> dict[Path, float]:
    """The files written, each with its error. A carried detector goes beside the model."""
    spec = model_header(model)["model"]
    if "network" not in spec:
        raise UserError(
            f"{model} is an R-CNN, which only Detectron2's own deployment tools export."
        )
    parts = {output: ""} | (
        {output.with_suffix(".detector.onnx"): "detector"} if spec.get("detector") else {}
    )
    errors = {}
    for path, part in parts.items():
        network, own = load_network(model, part), spec[part] if part else spec
        graph: Any = (_ClipGraph if isinstance(network, HCT) else _QueryGraph)(
            network, own["input_size"]
        )
        errors[path] = _export(
            graph.eval(), path, {key: own[key] for key in ("classes", "input_size")}
        )
    return errors


@torch.no_grad()
def _export(graph: Any, path: Path, metadata: dict[str, Any]) -> float:
    runtime = _runtime()  # Before the exporter can import it.
    with seeded(0):
        traced_on, checked_on = graph.example(), graph.example()
    expected = graph(*checked_on.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            graph,
            tuple(traced_on.values()),
            input_names=list(traced_on),
            output_names=list(expected),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props["surgscene"] = json.dumps(metadata)
    with atomic_write(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
        session = runtime.InferenceSession(partial, providers=["CPUExecutionProvider"])
        found = dict(
            zip(
                expected,
                session.run(None, {k: v.numpy() for k, v in checked_on.items()}),
                strict=True,
            )
        )
        error = _disagreement({name: x.numpy() for name, x in expected.items()}, found)
        if not error < TOLERANCE:
            raise UserError(
                f"The exported graph differs from PyTorch by {error:.1e}, so {path} was not "
                "written."
            )
    return error


def _runtime() -> Any:
    """onnxruntime, with the telemetry off that its wheels have on from the moment of import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = import_module("onnxruntime")
    runtime.disable_telemetry_events()  # On Windows, or if the caller had imported it.
    return runtime


def _disagreement(expected: dict[str, np.ndarray], found: dict[str, np.ndarray]) -> float:
    if "embeddings" in expected:  # Queries are a set; tokens that nearly tie may change places.
        _, order = linear_sum_assignment(cdist(expected["embeddings"][0], found["embeddings"][0]))
        found = {name: values[:, order] for name, values in found.items()}
    return float(
        np.max(
            [
                np.abs(x - found[name]).max() / max(1, np.abs(x).max())
                for name, x in expected.items()
            ]
        )
    )
