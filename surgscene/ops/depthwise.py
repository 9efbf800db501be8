"""Depthwise convolution with fast gradients on the CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.grad import conv2d_input, conv2d_weight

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
    """oneDNN vectorises these gradients only for flat kernels and, with a stride, in float32."""

    @staticmethod
    def forward(ctx: Any, volume: Tensor, kernel: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(volume, kernel)
        ctx.stride = stride
        return _convolve3d(volume, kernel, stride)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None]:
        volume, kernel = ctx.saved_tensors
        dtype = volume.dtype if ctx.stride == 1 else torch.float32
        geometry: dict[str, Any] = {
            "stride": ctx.stride,
            "padding": kernel.shape[-1] // 2,
            "groups": len(kernel),
        }

        def flat(frames: Tensor) -> Tensor:  # To [B * T, C, H, W].
            return (
                frames.transpose(1, 2)
                .flatten(0, 1)
                .to(dtype)
                .contiguous(memory_format=torch.channels_last)
            )

        frames, taps = flat(volume), kernel.to(dtype).unbind(2)
        # Tap n reads frame t for the output at t + 1 - n.
        padded = F.pad(grad, (0, 0, 0, 0, 1, 1))
        grads = [flat(padded[:, :, 2 - n : 2 - n + grad.shape[2]]) for n in range(3)]
        first, *others = (
            conv2d_input(frames.shape, tap, g, **geometry)
            for tap, g in zip(taps, grads, strict=True)
        )
        volume_grad = (
            sum(others, first).to(volume.dtype).unflatten(0, (len(volume), -1)).transpose(1, 2)
        )
        if not ctx.needs_input_grad[1]:
            return volume_grad, None, None
        kernel_grad = torch.stack(
            [conv2d_weight(frames, taps[0].shape, g, **geometry) for g in grads], 2
        )
        return volume_grad, kernel_grad.to(kernel.dtype), None
