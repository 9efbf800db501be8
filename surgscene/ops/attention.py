"""Scaled dot-product attention, by whichever route is fastest on the device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .precision import cpu_has

_BLOCK = 2**22  # Scores held at once: 8 MB, which a last-level cache keeps.


def has_fused_attention(like: Tensor) -> bool:
    """Without AMX, PyTorch's fused CPU kernel runs bfloat16 no faster than float32, while plain
    matrix products run it nearly three times faster.
    """
    if like.device.type != "cpu" or torch.compiler.is_exporting() or cpu_has("amx_tile"):
        return True
    return like.dtype != torch.bfloat16 and not torch.is_autocast_enabled("cpu")


def attention(
    q: Tensor, k: Tensor, v: Tensor, allowed: Tensor | None = None, scale: float | None = None
) -> Tensor:
    """`q`, `k` and `v` are [B, heads, N, depth]; boolean `allowed` broadcasts to the scores."""
    if has_fused_attention(q):
        depth = v.shape[-1]
        if q.is_cpu and depth < q.shape[-1]:  # The fused CPU kernel takes only equal depths.
            v = F.pad(v, (0, q.shape[-1] - depth))
        return F.scaled_dot_product_attention(q, k, v, allowed, scale=scale)[..., :depth]
    k = k.to(v.dtype) * (scale or q.shape[-1] ** -0.5)
    if allowed is not None:
        return _attend(q, k, v, torch.where(allowed, k.new_zeros(()), -torch.inf))
    rows = max(64, _BLOCK // k[..., 0].numel())
    if rows >= q.shape[2]:
        return _attend(q, k, v)
    v = v.contiguous()
    return torch.cat([_attend(block, k, v) for block in q.split(rows, 2)], 2)


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor | None = None) -> Tensor:
    scores = q @ k.mT
    return (scores if bias is None else scores.add_(bias)).softmax(-1) @ v
