"""Reading weights from any supported source, without running code from it."""

import hashlib
import logging
import pickle
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from torch import Tensor
from torchvision.models.video import MViT_V2_S_Weights

from ..errors import UserError, abridge
from ..files import reading
from ..tensor_file import read_tensors
from .hct.kinetics import is_mvit, translate_mvit
from .model_file import find_model, load_exactly, model_header
from .official import is_official, translate
from .parts import build, with_classes

logger = logging.getLogger(__name__)

_SCHEMES = {
    "detectron2://": "https://dl.fbaipublicfiles.com/detectron2/",
    "torchvision://mvit_v2_s": MViT_V2_S_Weights.KINETICS400_V1.url,
}
_ARRAY_BUILDERS: list[Any] = [
    np.ndarray,
    np.dtype,
    np.empty(0).__reduce__()[0],
    np.empty(0).__reduce_ex__(5)[0],
    np.float64(0).__reduce__()[0],
]

# What a starting point may lack, or have in another shape. All else must fit.
_PER_CLASS = re.compile(
    r"class_head|label_embedding|cls_score|bbox_pred|mask_head\.predictor|\.classifiers\."
)
_RESIZABLE = re.compile(
    r"level_embedding|query_(content|position)|attention\.(offsets|weights)\.|\.projections\."
)
_OPTIONAL = re.compile(r"\.afe\.|\.denoising\.|adapter|\.streams\.|\.box_\w+\.|\.contrast\.")
# What it may have in excess: a detector can start from a model with masks.
_DROPPABLE = re.compile(
    r"\.mask_(features|head)\.|\.denoising\.|\.projections\.|\.classifiers\.|\.contrast\."
)


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy":
            for builder in _ARRAY_BUILDERS:
                if builder.__name__ == name:
                    return builder
        if (module, name) in (("collections", "OrderedDict"), ("_codecs", "encode")):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are accepted")


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The tensors and builtins in a .pth or .pkl file."""
    arrays = [
        (b, f"numpy.{core}.multiarray.{b.__name__}")
        for b in _ARRAY_BUILDERS
        for core in ("core", "_core")
    ]
    number_types = [type(np.dtype(code)) for code in "?ilfd"]
    with reading(path, "a checkpoint"):
        try:
            if path.suffix == ".pkl":
                with open(path, "rb") as file:
                    return dict(_ArraysOnly(file, encoding="latin1").load())
            with torch.serialization.safe_globals([*_ARRAY_BUILDERS, *arrays, *number_types]):
                return dict(torch.load(path, map_location="cpu", weights_only=True))
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            refused = re.search(r"GLOBAL (\S+)", str(error))
            cause = f"it holds {refused[1]}, and only arrays are accepted" if refused else error
            raise UserError(f"{path} cannot be read as a checkpoint: {cause}") from error


def local_file(source: str) -> Path:
    """A file or run folder as it is; a URL after downloading it once."""
    if source == "surgscene://tafe_rt":
        return find_model(None)
    url = next((source.replace(k, v) for k, v in _SCHEMES.items() if source.startswith(k)), source)
    if not url.startswith(("http://", "https://")):
        return find_model(source)
    tag = hashlib.sha256(url.encode()).hexdigest()[:8]
    path = Path(torch.hub.get_dir(), "checkpoints", f"{tag}_{Path(urlparse(url).path).name}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except OSError as error:
            raise UserError(
                f"Could not download {url} ({error}). Fetch it on another machine, and give its "
                "path as train.init_checkpoint."
            ) from error
    return path


def read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The state dict in a file, as stored, and its model's description if it records one."""
    if path.suffix == ".safetensors":
        return read_tensors(path), model_header(path)["model"]
    checkpoint = read_checkpoint(path)
    with reading(path, "a checkpoint"):
        state = checkpoint.get("model", checkpoint) | checkpoint.get("ema", {})
        arrays = {
            key: value for key, value in state.items() if isinstance(value, Tensor | np.ndarray)
        }
        return {key: torch.as_tensor(a) for key, a in arrays.items()}, checkpoint.get("spec", {})


def _read_as_ours(source: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    state, stored = read_weights(local_file(source))
    return translate(state, source) if is_official(state) else state, stored


def load_trained(spec: dict[str, Any], source: str) -> Any:
    """The model that `spec` describes, for results: the source must be that model, whole.

    What training took from the data (class names, the detector) comes with the weights.
    """
    if source.startswith(("timm://", "torchvision://")):
        raise UserError(f"{source} holds only a backbone's weights, not a trained model's.")
    state, stored = _read_as_ours(source)
    if stored:
        spec = with_classes(spec, stored["classes"])
        spec |= {key: stored[key] for key in ("detector", "detector_id") if key in stored}
    model = build(spec)
    load_exactly(model, state, source)
    return model


def load_initial(model: Any, source: str) -> None:
    """For the start of training: class heads and added parts may start anew, and are named."""
    if source.startswith("timm://"):
        backbones = [m for m in model.network.modules() if hasattr(m, "pretrained_state")]
        if not backbones:
            raise UserError(f"This model has no timm backbone that could start from {source}.")
        _start_from(
            backbones[0], backbones[0].pretrained_state(source.removeprefix("timm://")), source
        )
        return
    state, stored = _read_as_ours(source)
    if is_mvit(state):
        state = translate_mvit(state, model.network)
    if any(key.startswith("network.") for key in state):
        _start_from(model, state, source, stored.get("classes", model.classes))
    elif any(key.startswith("stem.conv1") for key in state):
        # Detectron2's ImageNet files hold a classifier too.
        own = model.network.backbone.state_dict()
        _start_from(model.network.backbone, {k: v for k, v in state.items() if k in own}, source)
    else:
        raise UserError(f"{source} fits no known layout. Its weights are {abridge(state, 3)}.")


def _start_from(model: Any, state: dict[str, Tensor], source: str, classes: Any = None) -> None:
    # A carried detector is never trained; it comes with the proposals.
    own = model.state_dict()
    state = {k: v for k, v in state.items() if not k.startswith("detector.")}
    state |= {k: v for k, v in own.items() if k.startswith("detector.")}

    def other_classes(key: str) -> bool:
        if not _PER_CLASS.search(key) or key.startswith("detector."):
            return False
        if isinstance(classes, dict):  # network.classifiers.TASK.weight
            return classes.get(key.split(".")[2]) != model.classes[key.split(".")[2]]
        return classes != model.classes

    def starts_anew(key: str) -> bool:
        if key in state and state[key].shape == own[key].shape:
            return other_classes(key)
        patterns = [_PER_CLASS, _RESIZABLE] if key in state else [_PER_CLASS, _RESIZABLE, _OPTIONAL]
        return any(pattern.search(key) for pattern in patterns)

    fresh = {key: own[key] for key in own if starts_anew(key)}
    kept = {k: v for k, v in state.items() if k in own or not _DROPPABLE.search(k)}
    load_exactly(model, kept | fresh, source)
    logger.info("Started %s from %s.", type(model).__name__, source)
    if fresh:
        parts = dict.fromkeys(re.sub(r"\.(\d+|weight|bias)\b.*", "", key) for key in fresh)
        logger.info("These start anew: %s.", abridge(parts, 20))
