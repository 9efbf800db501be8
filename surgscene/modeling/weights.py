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
from torch import Tensor, nn

from ..errors import UserError, abridge
from ..files import reading
from ..tensor_file import read_tensors
from .model_file import find_model, load_exactly, model_header
from .official import is_official, translate

logger = logging.getLogger(__name__)

PRETRAINED = ("timm://", "torchvision://")
_DETECTRON2_HOST = "https://dl.fbaipublicfiles.com/detectron2/"
_ARRAY_BUILDERS: list[Any] = [
    np.ndarray,
    np.dtype,
    np.empty(0).__reduce__()[0],
    np.empty(0).__reduce_ex__(5)[0],
    np.float64(0).__reduce__()[0],
]

# What a starting point may lack, or have in another shape. All else must fit.
_PER_CLASS = re.compile(r"class_head|label_embedding|cls_score|bbox_pred|mask_head\.predictor|\.classifiers\.")
_PER_LEVEL = re.compile(r"level_embedding|attention\.(offsets|weights)\.|\.projections\.")
_OPTIONAL = re.compile(r"\.afe\.|\.denoising\.|adapter|\.streams\.|\.box_\w+\.|\.contrast\.")
# What it may have in excess: a detector can start from a model with masks.
_DROPPABLE = re.compile(r"\.mask_(features|head)\.|\.denoising\.|\.projections\.|^detector\.")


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
    arrays = [(b, f"numpy.{core}.multiarray.{b.__name__}") for b in _ARRAY_BUILDERS for core in ("core", "_core")]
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
    url = source.replace("detectron2://", _DETECTRON2_HOST)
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
                f"Could not download {url} ({error}). Fetch it elsewhere and give its path."
            ) from error
    return path


def read_weights(path: Path) -> tuple[dict[str, Tensor], Any]:
    """The state dict in a file, as stored, and its class names if it records them."""
    if path.suffix == ".safetensors":
        return read_tensors(path), model_header(path)["model"]["classes"]
    checkpoint = read_checkpoint(path)
    with reading(path, "a checkpoint"):
        state = checkpoint.get("model", checkpoint) | checkpoint.get("ema", {})
        arrays = {key: value for key, value in state.items() if isinstance(value, Tensor | np.ndarray)}
        return {key: torch.as_tensor(a) for key, a in arrays.items()}, checkpoint.get("classes")


def _read_as_ours(source: str) -> tuple[dict[str, Tensor], Any]:
    state, classes = read_weights(local_file(source))
    return translate(state, source) if is_official(state) else state, classes


def load_trained(model: Any, source: str) -> None:
    """For results: the source must be this very model, whole."""
    if source.startswith(PRETRAINED):
        raise UserError(f"{source} holds only a backbone's weights, not a trained model's.")
    state, classes = _read_as_ours(source)
    if classes not in (None, model.classes):
        raise UserError(f"{source} has the classes {classes}, but the config has {model.classes}.")
    load_exactly(model, state, source)


def load_initial(model: Any, source: str) -> None:
    """For the start of training: class heads and added parts may start anew, and are named."""
    backbone = next(
        (m for name, m in model.named_modules() if hasattr(m, "pretrained_state") and not name.startswith("detector")),
        None,
    )
    if source.startswith(PRETRAINED):
        if backbone is None:
            raise UserError(f"This model has no backbone that can start from {source}.")
        _start_from(backbone, backbone.pretrained_state(source.partition("://")[2]), source)
        return
    state, classes = _read_as_ours(source)
    if any(key.startswith("network.") for key in state):
        _start_from(model, state, source, same_classes=classes in (None, model.classes))
    elif backbone is not None and hasattr(backbone, "adopt"):
        _start_from(backbone, backbone.adopt(state), source)
    elif backbone is None and any(key.startswith("stem.conv1") for key in state):
        own = model.network.backbone.state_dict()  # Detectron2's ImageNet files, with their classifier.
        _start_from(model.network.backbone, {k: v for k, v in state.items() if k in own}, source)
    else:
        raise UserError(f"{source} fits no known layout. Its weights are {abridge(state, 3)}.")


def _start_from(
    model: nn.Module, state: dict[str, Tensor], source: str, same_classes: bool = True
) -> None:
    own = model.state_dict()

    def starts_anew(key: str) -> bool:
        if key in state and state[key].shape == own[key].shape:
            return not same_classes and bool(_PER_CLASS.search(key))
        patterns = [_PER_CLASS, _PER_LEVEL] if key in state else [_PER_CLASS, _PER_LEVEL, _OPTIONAL]
        return any(pattern.search(key) for pattern in patterns)

    fresh = {key: own[key] for key in own if starts_anew(key)}
    kept = {k: v for k, v in state.items() if k in own or not _DROPPABLE.search(k)}
    load_exactly(model, kept | fresh, source)
    logger.info("Started %s from %s.", type(model).__name__, source)
    if fresh:
        parts = dict.fromkeys(re.sub(r"\.(\d+|weight|bias)\b.*", "", key) for key in fresh)
        logger.info("These start anew: %s.", abridge(parts, 20))
