"""The one way in which a model runs for results, in validation and in prediction alike."""

from typing import Any

import torch
from torch import nn

from ..hardware import autocast, choose_precision, place
from .cuda_graph import GraphReplay
from .query.network import QueryNetwork


class Inference(nn.Module):
    """Takes over `model` and tunes it in place, after which it cannot be trained or saved."""

    def __init__(self, model: Any, device: torch.device, mixed_precision: bool = True) -> None:
        super().__init__()
        self.device = device
        self.precision = choose_precision(device, mixed_precision)
        self.model = model.eval().requires_grad_(False)
        for module in list(model.modules()):
            if hasattr(module, "fold_for_inference"):
                module.fold_for_inference()
        for module in place(model, device).modules():
            # Cast once what autocast would cast on every call. Norms keep float32.
            if type(module) in (nn.Linear, nn.Conv2d, nn.Conv3d):
                module.to(self.precision)
            if device.type == "cuda" and isinstance(module, QueryNetwork):
                module.forward = GraphReplay(module.forward)  # type: ignore[method-assign,assignment]

    def run(self, function: Any, *arguments: Any) -> Any:
        with torch.no_grad(), autocast(self.device, self.precision):
            return function(*arguments)

    def forward(self, batch: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return self.run(self.model, batch)
