"""Loading weights from any supported source, for results or for the start of training."""

import hashlib
import logging
import re
from collections.abc import Iterable
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from timm.models import split_model_name_tag
from torch import Tensor
from torchvision.models.video import MViT_V2_S_Weights

from ...errors import UserError, abridge
from ...io.checkpoint_file import read_checkpoint
from ...io.files import reading
from ...io.migrations import as_trained, parts_in
from ..backbones.timm_backbone import TimmBackbone
from ..model_file import Header, find_model, load_exactly, model_in_checkpoint, read_model, restored
from ..parts import with_classes, without_loss
from .class_heads import PER_CLASS, matched_heads
from .kinetics import is_mvit, translate_mvit
from .official import is_official, translate

logger = logging.getLogger(__name__)

_SCHEMES = {
    "detectron2://": "https://dl.fbaipublicfiles.com/detectron2/",
    "torchvision://mvit_v2_s": MViT_V2_S_Weights.KINETICS400_V1.url,
}
OWN_BACKBONE = "timm://"  # With no name, it means the pretrained weights of the model's backbone.
BACKBONES_ONLY = (OWN_BACKBONE, "torchvision://")

# Beside class heads, what a starting point may have in another shape, or lack. All else must fit.
_RESIZABLE = re.compile(
    r"level_embedding|query_(content|position)|attention\.(offsets|weights)\.|\.projections\."
    r"|\.correlations\.\w+\.output\.|\.lateral\.conv\.|\.afe\.|\.trunk\.project\."
)
_OPTIONAL = re.compile(r"\.afe\.|\.denoising\.|adapter|\.streams\.|\.box_\w+\.|\.contrast\.")
# What it may have in excess: a detector can start from a segmenter, and HCT from other tasks.
_DROPPABLE = re.compile(
    r"\.mask_(features|head)\.|\.denoising\.|\.projections\.|\.classifiers\.|\.contrast\."
    r"|\.afe\.|^network\.(streams|attn|box_lift|box_null)\."
)
_HCT_ATTENTION = re.compile(r"^network\.(streams\.\w+\.)?attn\.")


def local_file(source: str) -> Path:
    """A file or run folder as it is; a URL after downloading it once."""
    url = next((source.replace(k, v) for k, v in _SCHEMES.items() if source.startswith(k)), source)
    if not url.lower().startswith(("http://", "https://")):
        return find_model(source)
    tag = hashlib.sha256(url.encode()).hexdigest()[:8]
    path = Path(torch.hub.get_dir(), "checkpoints", f"{tag}_{Path(urlparse(url).path).name}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            torch.hub.download_url_to_file(url, str(path))
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", type(error).__name__)  # Its text may quote a password.
            raise UserError(
                f"Could not download {url} ({cause}). Fetch it on another machine, and give its "
                "path as train.init_checkpoint."
            ) from error
    return path


def read_weights(path: Path) -> tuple[Header, dict[str, Tensor]]:
    """A file's header, which is empty unless the file is ours, and its state dict as stored."""
    if path.suffix == ".safetensors":
        return read_model(path)
    checkpoint = read_checkpoint(path)
    if "spec" in checkpoint:
        return model_in_checkpoint(checkpoint, path)
    with reading(path, "a checkpoint"):
        return {}, {
            key: torch.as_tensor(value)
            for key, value in checkpoint.get("model", checkpoint).items()
            if isinstance(value, Tensor | np.ndarray)
        }


def _read_as_ours(source: str) -> tuple[Header, dict[str, Tensor]]:
    header, state = read_weights(local_file(source))
    return header, translate(state, source) if is_official(state) else state


def source_header(source: str) -> Header:
    return {} if source.startswith(BACKBONES_ONLY) else read_weights(local_file(source))[0]


def fitted_to(spec: dict[str, Any], header: Header) -> dict[str, Any]:
    """The description whose network computes what that of the stored weights did."""
    return as_trained(spec, without_loss(header.get("model", {})))


def load_trained(spec: dict[str, Any], source: str) -> Any:
    """The model that `spec` describes, for results: the source must be that model, whole.

    What training took from the data (class names, the detector) comes with the weights.
    """
    if source.startswith(BACKBONES_ONLY):
        raise UserError(f"{source} holds only a backbone's weights, not a trained model's.")
    header, state = _read_as_ours(source)
    if stored := header.get("model"):
        spec = with_classes(fitted_to(spec, header), stored["classes"])
        spec |= {key: stored[key] for key in ("detector", "detector_id") if key in stored}
        if "detector_id" in stored and "feature_width" in spec.get("network", {}):
            spec["network"]["feature_width"] = stored["network"]["feature_width"]
    return restored(spec, state, source)


def load_initial(model: Any, source: str) -> bool:
    """For the start of training: class heads and added parts may start anew, and are named.

    Gives whether the model now knows some of its classes, so that training it is a fine-tune.
    """
    if source.startswith(OWN_BACKBONE):
        _start_backbone(model, source)
        return False
    header, state = _read_as_ours(source)
    if is_mvit(state):
        state = translate_mvit(state, model.network)
    if any(key.startswith("network.") for key in state):
        return _start_whole_model(model, state, source, header.get("model", {}))
    if not any(key.startswith("stem.conv1") for key in state):
        raise UserError(f"{source} fits no known layout. Its weights are {abridge(state, 3)}.")
    own = model.backbone.state_dict()  # Detectron2's ImageNet files hold a classifier too.
    _start_from(model.backbone, {k: v for k, v in state.items() if k in own}, source)
    return False


def _start_whole_model(
    model: Any, state: dict[str, Tensor], source: str, stored: dict[str, Any]
) -> bool:
    # A carried detector is never trained; it comes with the proposals.
    own = model.state_dict()
    state = {k: v for k, v in state.items() if not k.startswith("detector.")}
    if _has_another_backbone(model, state, stored):
        logger.info("%s has another backbone, so only its heads are taken.", source)
        _start_backbone(model, OWN_BACKBONE)
        state = {k: v for k, v in state.items() if "backbone." not in k}
        state |= {k: v for k, v in own.items() if "backbone." in k}
    # An official checkpoint names no classes, so only a head of the same size can be for ours.
    classes = (
        stored["classes"] if type(stored.get("classes")) is type(model.classes) else model.classes
    )
    heads = matched_heads(model, state, classes)
    state = {k: v for k, v in state.items() if not PER_CLASS.search(k)} | heads
    # A task that HCT's source lacked starts from the self-attention of one that it had.
    attention = {_HCT_ATTENTION.sub("", k): v for k, v in state.items() if _HCT_ATTENTION.match(k)}
    for key in filter(_HCT_ATTENTION.match, own if attention else []):
        state.setdefault(key, attention[_HCT_ATTENTION.sub("", key)])
    _start_from(model, state | {k: v for k, v in own.items() if k.startswith("detector.")}, source)
    return bool(heads)


def _start_backbone(model: Any, source: str) -> None:
    backbone = next((m for m in model.network.modules() if isinstance(m, TimmBackbone)), None)
    if backbone:
        name = source.removeprefix(OWN_BACKBONE) or backbone.name
        _start_from(backbone, backbone.pretrained_state(name), OWN_BACKBONE + name)
    elif source == OWN_BACKBONE:
        logger.info(
            "The backbone is not timm's, so it starts with the weights that it was built with."
        )
    else:
        raise UserError(f"This model has no timm backbone that could start from {source}.")


def _has_another_backbone(model: Any, state: dict[str, Tensor], stored: dict[str, Any]) -> bool:
    names = [part["name"] for part in parts_in(stored) if part["part"] == TimmBackbone.__name__]
    if names and isinstance(model.backbone, TimmBackbone):
        return split_model_name_tag(names[0])[0] != model.backbone.architecture
    ours, theirs = (
        {k for k in x if re.match(r"network\.(trunk\.)?backbone\.", k)}
        for x in (model.state_dict(), state)
    )
    return ours != theirs


def _start_from(model: Any, state: dict[str, Tensor], source: str) -> None:
    own = model.state_dict()

    def starts_anew(key: str) -> bool:
        if key in state:
            return state[key].shape != own[key].shape and bool(_RESIZABLE.search(key))
        return any(pattern.search(key) for pattern in (PER_CLASS, _RESIZABLE, _OPTIONAL))

    fresh = {key: own[key] for key in own if starts_anew(key)}
    dropped = [key for key in state if key not in own and _DROPPABLE.search(key)]
    load_exactly(model, {k: v for k, v in state.items() if k not in dropped} | fresh, source)
    logger.info("Started %s from %s.", type(model).__name__, source)
    for keys, message in ((fresh, "These start anew: %s."), (dropped, "These are left out: %s.")):
        if keys:
            logger.info(message, _parts(keys))


def _parts(keys: Iterable[str]) -> str:
    return abridge(dict.fromkeys(re.sub(r"\.(\d+|weight|bias)\b.*", "", key) for key in keys), 20)
