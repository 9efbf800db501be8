"""Depthwise convolution with a fast kernel gradient on the CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_weight

# oneDNN has a vectorised kernel gradient only for depthwise kernels up to this wide.
_FAST_WIDTH = 3


def depthwise_conv(maps: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """Convolves [B, C, H, W] with an odd, square [C, 1, k, k] kernel, keeping the size."""
    kernel = kernel.to(maps.dtype)
    bias = None if bias is None else bias.to(maps.dtype)
    if maps.device.type == "cpu" and kernel.requires_grad and torch.is_grad_enabled():
        return _Depthwise.apply(maps, kernel, bias)
    return _convolve(maps, kernel, bias)


def _convolve(maps: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    return F.conv2d(maps, kernel, bias, padding=kernel.shape[-1] // 2, groups=len(kernel))


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(maps, kernel)
        return _convolve(maps, kernel, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        maps, kernel = ctx.saved_tensors
        channels, _, size, _ = kernel.shape
        grad = grad.to(maps.dtype).contiguous(memory_format=torch.channels_last)
        padded = F.pad(maps, [size // 2] * 4)
        bands = []
        for left in range(0, size, _FAST_WIDTH):
            width = min(_FAST_WIDTH, size - left)
            window = padded[..., left : left + maps.shape[-1] + width - 1]
            shape = (channels, 1, size, width)
            bands.append(conv2d_weight(window, shape, grad, groups=channels))
        bias_grad = grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return _convolve(grad, kernel.flip(2, 3)), torch.cat(bands, 3), bias_grad


def depthwise_conv3d(volume: Tensor, kernel: Tensor, stride: int) -> Tensor:
    """Convolves [B, C, T, H, W] with an odd [C, 1, t, k, k] kernel, striding only in space."""
    padding = [size // 2 for size in kernel.shape[2:]]
    return F.conv3d(volume, kernel, None, (1, stride, stride), padding, groups=len(kernel))
