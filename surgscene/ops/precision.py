"""Running operations in 16 bits, or keeping them from it."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch


@cache
def cpu_has(feature: str) -> bool:
    """For "avx512_bf16" or "amx_tile". Newer releases of PyTorch have a public way to ask."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(feature))
    return getattr(torch.cpu, f"_is_{feature}_supported", lambda: False)()


def autocast(device: torch.device, precision: torch.dtype) -> AbstractContextManager[object]:
    if not torch.amp.is_autocast_available(device.type):
        return nullcontext()
    enabled = precision != torch.float32
    return torch.autocast(device.type, precision if enabled else None, enabled)


def full_precision(like: torch.Tensor) -> AbstractContextManager[object]:
    """For coordinates, matching and losses: bfloat16 turns 1277 into 1280."""
    return autocast(like.device, torch.float32)
