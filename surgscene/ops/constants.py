"""Small constant tensors, copied to a GPU once: a copy stalls it and breaks a CUDA graph."""

from functools import cache
from typing import Any

import torch
from torch import Tensor


def constant(
    values: tuple[Any, ...], device: torch.device, dtype: torch.dtype = torch.float32
) -> Tensor:
    """Shared between callers, so never to be changed in place."""
    if torch.compiler.is_compiling():
        return torch.tensor(values, dtype=dtype, device=device)
    return _cached(values, device, dtype)


@cache  # Never evicted, since a CUDA graph may point at it.
def _cached(values: tuple[Any, ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    with torch.inference_mode(False):
        return torch.tensor(values, dtype=dtype, device=device)
