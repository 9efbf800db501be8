"""Starting to train from weights that may fit the model only in part."""

import logging
import re
from collections.abc import Iterable
from typing import Any

from timm.models import split_model_name_tag
from torch import Tensor

from ...errors import UserError, abridge
from ...io.migrations import parts_in
from ..backbones.timm_backbone import TimmBackbone
from ..model_file import load_exactly
from .class_heads import PER_CLASS, matched_heads
from .kinetics import is_mvit, translate_mvit
from .loading import OWN_BACKBONE, read_as_ours

logger = logging.getLogger(__name__)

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


def load_initial(model: Any, source: str) -> bool:
    """For the start of training: class heads and added parts may start anew, and are named.

    Gives whether the model now knows some of its classes, so that training it is a fine-tune.
    """
    if source.startswith(OWN_BACKBONE):
        _start_backbone(model, source)
        return False
    header, state = read_as_ours(source)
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
    return 10 * len(ours ^ theirs) > len(ours)  # A few keys more or less are a fault, and refused.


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
