"""Which parameters learn at which rate."""

import re
from collections import defaultdict
from typing import Any

from torch import nn


def parameter_groups(
    model: nn.Module, base_lr: float, backbone_lr_factor: float = 0.1, layer_decay: float = 1.0
) -> list[dict[str, Any]]:
    """Norms, biases and embeddings get no weight decay. "hidden" groups are for `MuonAdamW`.

    Args:
        backbone_lr_factor: scales the rate of the pretrained backbone or trunk.
        layer_decay: scales it again for each transformer block further from the output.
    """
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    pretrained = re.compile(r"(backbone\.(model|stem|res\d)|trunk\.(blocks|conv_proj))\b")
    depths = {name: _block_index(name) for name in trained if pretrained.search(name)}
    deepest = max(depths.values(), default=0)
    groups = defaultdict(list)
    for name, parameter in trained.items():
        factor = (
            backbone_lr_factor * layer_decay ** (deepest - depths[name]) if name in depths else 1
        )
        plain = parameter.dim() < 2 or re.search(
            r"embed|query_(content|position)|_token|rel_pos", name
        )
        # Narrow matrices read the image or give an output; they are not hidden layers.
        hidden = not plain and name not in depths and min(parameter.flatten(1).shape) >= 64
        hidden = hidden and not re.search(r"offsets|\.mix\.|class_head", name)
        groups[base_lr * factor, bool(plain), hidden].append(parameter)
    return [
        {"params": parameters, "lr": rate, "hidden": hidden}
        | ({"weight_decay": 0.0} if plain else {})
        for (rate, plain, hidden), parameters in groups.items()
    ]


def _block_index(name: str) -> int:
    found = re.search(r"blocks\.(\d+)\.", name)
    return int(found[1]) + 1 if found else 0
