"""Linear layers and convolutions for CPU inference, through the oneDNN operators that
`torch.compile` would use: weights are laid out once, and an activation costs no extra pass.
"""

import platform
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn

_ONEDNN = torch.ops.mkldnn
_TYPICAL_ROWS = 1024
_ACTIVATIONS: dict[type, tuple[str, list[float], str]] = {
    type(None): ("none", [], ""),
    nn.ReLU: ("relu", [], ""),
    nn.GELU: ("gelu", [], "none"),
}


@cache
def packing_works(dtype: torch.dtype) -> bool:
    """The operators are private to PyTorch, so they must first equal the plain layers."""
    if platform.machine() not in ("x86_64", "AMD64"):
        return False
    with torch.random.fork_rng([]), torch.no_grad():
        trials = [(nn.Linear(8, 8), nn.GELU()), (nn.Conv2d(8, 8, 3), nn.ReLU())]
        x = torch.randn(1, 8, 8, 8, dtype=dtype)
        try:
            return all(
                torch.allclose(packed_forward(layer, then)(x), then(layer(x)), atol=0.05)  # type: ignore[arg-type]
                for layer, then in ((layer.to(dtype), then) for layer, then in trials)
            )
        except (AttributeError, RuntimeError, TypeError):
            return False


def can_pack(layer: nn.Module) -> bool:
    if type(layer) is nn.Conv2d:
        return layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
    return type(layer) is nn.Linear


def packed_forward(
    layer: nn.Linear | nn.Conv2d, activation: nn.Module | None = None
) -> Callable[[Tensor], Tensor]:
    """Equals `activation(layer(x))`, with ReLU, exact GELU or no activation."""
    dtype, bias, then = layer.weight.dtype, layer.bias, _ACTIVATIONS[type(activation)]
    if isinstance(layer, nn.Linear):
        weight = _ONEDNN._reorder_linear_weight(layer.weight, _TYPICAL_ROWS)
        return lambda x: _ONEDNN._linear_pointwise(x.to(dtype), weight, bias, *then)

    geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
    laid_out: dict[torch.Size, Tensor] = {}

    def convolve(x: Tensor) -> Tensor:
        if x.shape not in laid_out:  # The best layout depends on the map's size.
            if len(laid_out) >= 8:
                laid_out.clear()
            laid_out[x.shape] = _ONEDNN._reorder_convolution_weight(
                layer.weight, *geometry, x.shape
            )
        x = x.to(dtype).contiguous(memory_format=torch.channels_last)
        return _ONEDNN._convolution_pointwise(x, laid_out[x.shape], bias, *geometry, *then)

    return convolve
