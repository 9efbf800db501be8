"""Depthwise convolution with fast gradients on the CPU."""

from collections.abc import Iterator
from itertools import product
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
    """Convolves [B, C, T, H, W] with a [C, 1, 3, k, k] kernel, k odd, striding only in space."""
    kernel = kernel.to(volume.dtype)
    if volume.device.type == "cpu" and torch.is_grad_enabled():
        return _Depthwise3d.apply(volume, kernel, stride)
    return _convolve3d(volume, kernel, stride)


def _convolve3d(volume: Tensor, kernel: Tensor, stride: int) -> Tensor:
    margin = kernel.shape[-1] // 2
    return F.conv3d(volume, kernel, None, (1, stride, stride), (1, margin, margin), 1, len(kernel))


class _Depthwise3d(torch.autograd.Function):
    """oneDNN vectorises these gradients only for flat kernels with no stride."""

    @staticmethod
    def forward(ctx: Any, volume: Tensor, kernel: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(volume, kernel)
        ctx.stride = stride
        return _convolve3d(volume, kernel, stride)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        volume, kernel = ctx.saved_tensors
        grad = grad.to(volume.dtype).contiguous(memory_format=torch.channels_last_3d)
        if ctx.stride == 1:
            volume_grad = _convolve3d(grad, kernel.flip(2, 3, 4), 1)
        else:
            volume_grad = _spread(grad, kernel, ctx.stride, volume.shape)
        learns = ctx.needs_input_grad[1]
        return volume_grad, _kernel_grad(volume, grad, kernel, ctx.stride) if learns else None, None


def _windows(padded: Tensor, grad: Tensor, size: int, stride: int) -> Iterator[Tensor]:
    """For each place in a flat kernel, row by row, the cells of `padded` that it reads."""
    height, width = grad.shape[-2:]
    for row, column in product(range(size), repeat=2):
        yield padded[..., row::stride, column::stride][..., :height, :width]


def _spread(grad: Tensor, kernel: Tensor, stride: int, shape: torch.Size) -> Tensor:
    size, (batch, channels, frames, height, width) = kernel.shape[-1], shape
    channels_last = (batch, frames, height + size - 1, width + size - 1, channels)
    padded = grad.new_zeros(channels_last).movedim(-1, 1)
    over_time = kernel.flip(2).flatten(3).unbind(3)
    for window, taps in zip(_windows(padded, grad, size, stride), over_time, strict=True):
        window += _convolve3d(grad, taps[..., None, None].contiguous(), 1)
    return padded[..., size // 2 :, size // 2 :][..., :height, :width]


def _kernel_grad(volume: Tensor, grad: Tensor, kernel: Tensor, stride: int) -> Tensor:
    def flat(frames: Tensor) -> Tensor:  # To [B * T, C, H, W].
        return frames.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last)

    size, channels, frames = kernel.shape[-1], len(kernel), flat(volume)
    # Tap n reads frame t for the output at t + 1 - n.
    padded = F.pad(grad, (0, 0, 0, 0, 1, 1))
    grads = [flat(padded[:, :, 2 - n : 2 - n + grad.shape[2]]) for n in range(3)]
    if stride == 1:
        shape = (channels, 1, size, size)
        taps = [conv2d_weight(frames, shape, g, padding=size // 2, groups=channels) for g in grads]
        return torch.stack(taps, 2)
    windows = [
        flat(w[:, :, None]) for w in _windows(F.pad(frames, [size // 2] * 4), grad, size, stride)
    ]
    sums = [
        conv2d_weight(w, (channels, 1, 1, 1), g, groups=channels) for g in grads for w in windows
    ]
    return torch.stack(sums, 2).view(kernel.shape)
