"""Reading weights from any supported source, and loading a trained model whole."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import numpy as np
import torch
from torch import Tensor
from torchvision.models.video import MViT_V2_S_Weights

from ...errors import UserError
from ...io.checkpoint_file import read_checkpoint
from ...io.files import reading
from ...io.migrations import as_trained
from ..model_file import Header, find_model, model_header, model_in_checkpoint, read_model, restored
from ..parts import with_classes, without_loss
from .official import is_official, translate

_SCHEMES = {
    "detectron2://": "https://dl.fbaipublicfiles.com/detectron2/",
    "torchvision://mvit_v2_s": MViT_V2_S_Weights.KINETICS400_V1.url,
}
OWN_BACKBONE = "timm://"  # With no name, it means the pretrained weights of the model's backbone.
BACKBONES_ONLY = (OWN_BACKBONE, "torchvision://")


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


def read_as_ours(source: str) -> tuple[Header, dict[str, Tensor]]:
    header, state = read_weights(local_file(source))
    return header, translate(state, source) if is_official(state) else state


def source_header(source: str) -> Header:
    if source.startswith(BACKBONES_ONLY):
        return {}
    path = local_file(source)
    return model_header(path) if path.suffix == ".safetensors" else read_weights(path)[0]


def fitted_to(spec: dict[str, Any], header: Header) -> dict[str, Any]:
    """The description whose network computes what that of the stored weights did."""
    return as_trained(spec, without_loss(header.get("model", {})))


def load_trained(spec: dict[str, Any], source: str) -> Any:
    """The model that `spec` describes, for results: the source must be that model, whole.

    What training took from the data (class names, the detector) comes with the weights.
    """
    if source.startswith(BACKBONES_ONLY):
        raise UserError(f"{source} holds only a backbone's weights, not a trained model's.")
    header, state = read_as_ours(source)
    if stored := header.get("model"):
        spec = with_classes(fitted_to(spec, header), stored["classes"])
        spec |= {key: stored[key] for key in ("detector", "detector_id") if key in stored}
        if "detector_id" in stored and "feature_width" in spec.get("network", {}):
            spec["network"]["feature_width"] = stored["network"]["feature_width"]
    return restored(spec, state, source)
