"""The one way in which a model runs for results, in validation and in prediction alike."""

from copy import copy, deepcopy
from itertools import pairwise
from typing import Any

import torch
from timm.layers import Mlp
from timm.models.resnet import Bottleneck
from torch import nn

from ..errors import UserError
from ..modeling.layers import MLP
from ..modeling.query.network import QueryNetwork
from ..ops.packed import can_pack, packed_forward, packing_works
from ..ops.precision import autocast
from .cuda_graph import GraphReplay
from .devices import choose_precision, place


class Inference(nn.Module):
    """`self.model` is a copy of `model`, tuned so that it cannot be trained or saved.

    With `in_place`, a caller that has no further use for `model` saves the copying.
    """

    def __init__(
        self, model: Any, device: torch.device, mixed_precision: bool = True, in_place: bool = False
    ) -> None:
        super().__init__()
        self.device = device
        self.precision = choose_precision(device, mixed_precision)
        if not hasattr(model, "tuned_for"):
            self.model = model if in_place else deepcopy(model)
            self._tune(self.model.eval().requires_grad_(False), device)
        elif model.tuned_for == (device, self.precision):
            self.model = copy(model)  # Thresholds of its own, on layers that no longer change.
        else:
            raise UserError(
                "This module is another Predictor's, tuned for another device or precision. Give "
                "the file or the module that it was made from."
            )

    def _tune(self, model: Any, device: torch.device) -> None:
        for module in list(model.modules()):
            if hasattr(module, "fold_for_inference"):
                module.fold_for_inference()
        for module in place(model, device).modules():
            # Cast once what autocast would cast on every call. Norms keep float32.
            if type(module) in (nn.Linear, nn.Conv2d, nn.Conv3d):
                module.to(self.precision)
            if device.type == "cuda" and isinstance(module, QueryNetwork):
                module.forward = GraphReplay(module.forward)  # type: ignore[method-assign,assignment]
        if device.type == "cpu" and packing_works(self.precision):
            _pack(model)
        model.tuned_for = (device, self.precision)

    def run(self, function: Any, *arguments: Any) -> Any:
        with torch.no_grad(), autocast(self.device, self.precision):
            return function(*arguments)

    def forward(self, batch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return self.run(self.model, batch)


def _pack(model: nn.Module) -> None:
    activations: dict[nn.Module, nn.Module] = {}
    for parent in list(model.modules()):
        for layers, name in _activated_layers(parent):
            activation = getattr(parent, name)
            exact = (
                type(activation) in (nn.ReLU, nn.GELU)
                and getattr(activation, "approximate", "none") == "none"
            )
            if exact and all(map(can_pack, layers)):
                activations |= dict.fromkeys(layers, activation)
                setattr(parent, name, nn.Identity())
    layer: Any
    for layer in filter(can_pack, model.modules()):
        layer.forward = packed_forward(layer, activations.get(layer))


def _activated_layers(parent: Any) -> list[tuple[list[nn.Module], str]]:
    """Layers whose output goes straight into one of the parent's activations, with its name."""
    if type(parent) is MLP:
        return [(list(parent.layers)[:-1], "activation")]
    if type(parent) is Mlp:
        return [([parent.fc1], "act")]
    if type(parent) is Bottleneck and type(parent.bn1) is type(parent.bn2) is nn.Identity:
        return [([parent.conv1], "act1"), ([parent.conv2], "act2")]
    if type(parent) is nn.Sequential:
        return [([layer], name) for (_, layer), (name, _) in pairwise(parent.named_children())]
    return []
