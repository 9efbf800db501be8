"""Tuned tensor operations. Plain PyTorch, with nothing to compile at install."""

from .deformable import deformable_attention
from .depthwise import depthwise_conv

__all__ = ["deformable_attention", "depthwise_conv"]
