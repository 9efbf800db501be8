"""Which parameters learn at which rate."""

import re
from collections import defaultdict
from typing import Any

from torch import nn


def parameter_groups(
    model: Any, base_lr: float, backbone_lr_factor: float = 0.1, layer_decay: float = 1.0
) -> list[dict[str, Any]]:
    """Norms, biases and embeddings get no weight decay. "hidden" groups are for `MuonAdamW`.

    Args:
        backbone_lr_factor: scales the rate of the pretrained backbone or trunk.
        layer_decay: scales it again for each of its blocks further from the output.
    """
    return grouped(model, _backbone_depths(model), base_lr, backbone_lr_factor, layer_decay)


def grouped(
    model: nn.Module, depths: dict[str, int], base_lr: float, factor: float, decay: float
) -> list[dict[str, Any]]:
    """`depths` names the backbone's trained parameters, each with the number of its block."""
    deepest = max(depths.values(), default=0)
    groups = defaultdict(list)
    for name, parameter in model.named_parameters():
        if not parameter.requires_grad:
            continue
        rate = base_lr * (factor * decay ** (deepest - depths[name]) if name in depths else 1)
        plain = parameter.dim() < 2 or re.search(
            r"embed|query_(content|position)|_token|rel_pos", name
        )
        # Narrow matrices read the image or give an output; they are not hidden layers.
        hidden = not plain and name not in depths and min(parameter.flatten(1).shape) >= 64
        hidden = hidden and not re.search(r"offsets|\.mix\.|class_head", name)
        groups[rate, bool(plain), hidden].append(parameter)
    return [
        {"params": parameters, "lr": rate, "hidden": hidden}
        | ({"weight_decay": 0.0} if plain else {})
        for (rate, plain, hidden), parameters in groups.items()
    ]


def _backbone_depths(model: Any) -> dict[str, int]:
    """A stem has depth 0, and what follows a block, such as a last norm, has that block's."""
    pretrained = {id(parameter) for parameter in model.backbone_parameters()}
    blocks: set[str] = set()
    depths: dict[str, int] = {}
    for name, parameter in model.named_parameters():
        if id(parameter) in pretrained:
            blocks.update(re.findall(r".*blocks\.\d+\.", name))
            depths |= {name: len(blocks)} if parameter.requires_grad else {}
    return depths
