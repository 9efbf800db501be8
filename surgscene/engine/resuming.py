"""Whether a run may go on from its checkpoint, and with which model."""

import logging
import re
from pathlib import Path
from typing import Any

from ..errors import UserError, abridge
from ..io.checkpoint_file import as_own_checkpoint, read_checkpoint
from ..io.config_file import CONFIG_FILE
from ..io.migrations import as_trained
from .optimizer import grouped, parameter_groups
from .run_settings import Settings, changed_keys, describe_changes, saved_settings

logger = logging.getLogger(__name__)


def open_for_resume(
    path: Path, spec: dict[str, Any], settings: Settings, allow_changes: bool
) -> dict[str, Any]:
    """The checkpoint's content, with the `spec` to go on with."""
    content = as_own_checkpoint(read_checkpoint(path), path)
    for key in ("classes", "detector_id"):
        if content["spec"].get(key) != spec.get(key):
            raise UserError(f"{path} was trained with other {key}: {content['spec'].get(key)}.")
    earlier = content.get("settings") or _version_1_settings(path, settings)
    if changes := describe_changes(earlier, settings):
        if not allow_changes:
            raise UserError(
                f"These have changed since {path} was saved: {abridge(changes, 8)}. Repeat the "
                f"first command, or resume from {path.with_name(CONFIG_FILE)}. If the change is "
                "meant, add --allow-changes."
            )
        logger.warning("Going on with these changed: %s.", abridge(changes, 40))
    keys = changed_keys(earlier, settings)
    if any(key.startswith("model.") for key in keys):
        content["spec"] = as_trained(spec, content["spec"])
    if "optimizer._target_" in keys:
        content["optimizer"] = {}
    return content | {"settings": earlier}


def _version_1_settings(path: Path, now: Settings) -> Settings:
    """Format version 1 has them only in the run's config.

    Recipes describe their models differently since then, so the checkpoint's own model goes on.
    """
    logger.warning(
        "%s is from release 0.1.0: changes to the labels or the model are not noticed.", path
    )
    in_the_model = ("model.", "train.balance_classes", "train.init_checkpoint")
    saved = saved_settings(path.parent)
    return now | {k: v for k, v in saved.items() if k in now and not k.startswith(in_the_model)}


def name_optimizer_state(content: dict[str, Any], model: Any, current_order: list[str]) -> None:
    """Format version 1 numbers the parameters by its own groups, which went by their names."""
    if content["format_version"] > 1:
        return
    order, settings = current_order, content["settings"]
    if settings.get("optimizer.params._target_") == parameter_groups.__name__:
        backbone = re.compile(r"(backbone\.(model|stem|res\d)|trunk\.(blocks|conv_proj))\b")
        depths = {
            name: int(block[1]) + 1 if (block := re.search(r"blocks\.(\d+)\.", name)) else 0
            for name in current_order
            if backbone.search(name)
        }
        factor = settings.get("optimizer.params.backbone_lr_factor", 0.1)
        groups = grouped(
            model, depths, 1.0, factor, settings.get("optimizer.params.layer_decay", 1)
        )
        names = {id(parameter): name for name, parameter in model.named_parameters()}
        order = [names[id(parameter)] for group in groups for parameter in group["params"]]
    content["optimizer"] = {order[index]: state for index, state in content["optimizer"].items()}
