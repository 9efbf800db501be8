"""Choosing the device and the precision."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext

import torch

from .errors import UserError


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError as error:
        raise UserError(f"Unknown device {name!r}: use auto, cpu, cuda or cuda:N.") from error
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise UserError(f"Device {name} was asked for, but PyTorch sees no such GPU.")
    if device.type == "cpu":
        _keep_freed_memory()
    return device


def choose_precision(device: torch.device, mixed: bool = True) -> torch.dtype:
    """The 16-bit type that the device computes natively, else float32."""
    if mixed and device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if mixed and device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def place(model: torch.nn.Module, device: torch.device) -> torch.nn.Module:
    """Moves a model, with its kernels in the channels-last layout that its maps have."""
    for module in model.to(device).modules():
        if isinstance(module, torch.nn.Conv2d) and module.groups == 1:
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
    return model


def autocast(device: torch.device, precision: torch.dtype) -> torch.autocast:
    enabled = precision != torch.float32
    return torch.autocast(device.type, precision if enabled else None, enabled)


def full_precision(like: torch.Tensor) -> AbstractContextManager[object]:
    """For coordinates, matching and losses: bfloat16 turns 1277 into 1280."""
    return nullcontext() if like.is_meta else torch.autocast(like.device.type, enabled=False)


def _keep_freed_memory() -> None:
    """glibc unmaps each large tensor when it is freed, and the next one pays in page faults."""
    if platform.libc_ver()[0] == "glibc":
        fast_bins, trim_threshold, mmap_threshold = 1, -1, -3  # <malloc.h>
        # Fast bins pin the slivers beside aligned blocks, which keeps those from being reused.
        for option, value in ((fast_bins, 0), (trim_threshold, 1 << 30), (mmap_threshold, 1 << 30)):
            ctypes.CDLL(None).mallopt(option, value)
