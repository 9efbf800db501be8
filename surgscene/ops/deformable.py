"""Multi-scale deformable attention (Zhu et al., 2021), and the choice among its forms."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import accumulate
from shutil import which

import torch
import torch.nn.functional as F
from torch import Tensor

from .constants import constant
from .deformable_lookup import lookup_attention
from .precision import full_precision

Shapes = Sequence[tuple[int, int]]


def deformable_attention(
    value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor
) -> Tensor:
    """Sums bilinear samples of `value`, which is zero outside each level.

    Args:
        value: [batch, tokens, heads, depth], the levels' maps flattened and joined.
        shapes: (height, width) of each level.
        locations: [batch, queries, 2, heads, levels, points], x then y, as fractions of the map.
        weights: [batch, queries, heads, levels, points].

    Returns:
        [batch, queries, heads * depth], in the type of `value`.
    """
    with full_precision(value):
        if torch.compiler.is_exporting():
            return sampled_attention(value, shapes, locations, weights)
        if value.device.type == "cpu":
            return lookup_attention(value, shapes, locations, weights)
        if value.is_cuda and kernel_is_trusted(value.device, value.dtype):
            return kernel_attention(value, shapes, locations, weights)
        return sampled_attention(value, shapes, locations, weights)


def kernel_attention(value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    from .deformable_triton import triton_attention  # Triton comes only with CUDA builds of torch.

    starts = accumulate((h * w for h, w in shapes), initial=0)
    levels = tuple((h, w, start) for (h, w), start in zip(shapes, starts, strict=False))
    return triton_attention(value, constant(levels, value.device, torch.int32), locations, weights)


@cache
def kernel_is_trusted(device: torch.device, dtype: torch.dtype) -> bool:
    """On first use, the Triton kernel must match the portable form in values and gradients."""
    # Triton compiles its launcher with the system's C compiler.
    if (
        dtype == torch.float64
        or not find_spec("triton")
        or not any(map(which, (os.environ.get("CC", "gcc"), "clang")))
    ):
        return False
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return False
    random, shapes = torch.Generator().manual_seed(0), [(3, 5), (6, 9)]
    with torch.inference_mode(False), torch.enable_grad():
        value, locations, weights = (
            torch.rand(size, generator=random).to(device)
            for size in ((2, 69, 2, 32), (2, 40, 2, 2, 2, 4), (2, 40, 2, 2, 4))
        )
        inputs = [x.requires_grad_() for x in (value.to(dtype), 1.4 * locations - 0.2, weights)]

        def results_of(form: Callable[..., Tensor]) -> list[Tensor]:
            output = form(inputs[0], shapes, *inputs[1:]).float()
            return [output, *torch.autograd.grad(output.square().sum(), inputs)]

        expected = results_of(sampled_attention)
        try:
            found = results_of(kernel_attention)
        except Exception as error:  # Triton, ptxas and the C compiler each fail in their own way.
            warnings.warn(
                f"The Triton kernel cannot be built, so it is not used: {error!r}", stacklevel=2
            )
            return False
    tolerance = max(1e-4, 4 * torch.finfo(dtype).eps)
    agrees = all(
        (a - b).abs().max() <= tolerance * b.abs().max()
        for a, b in zip(found, expected, strict=True)
    )
    if not agrees:
        warnings.warn(
            f"The Triton kernel is wrong for {dtype} on {device}; it is not used.", stacklevel=2
        )
    return agrees


def sampled_attention(value: Tensor, shapes: Shapes, locations: Tensor, weights: Tensor) -> Tensor:
    """The portable form: standard operators on any device."""
    batch, _, heads, depth = value.shape
    # grid_sample wants one type, and the coordinates need theirs.
    maps = value.to(locations.dtype).permute(0, 2, 3, 1).flatten(0, 1)
    grids = (2 * locations - 1).permute(4, 0, 3, 1, 5, 2).flatten(1, 2)  # [level, B*H, Q, P, 2]
    shares = weights.permute(3, 0, 2, 1, 4).flatten(1, 2).unsqueeze(2)  # [level, B*H, 1, Q, P]
    sums = [
        (F.grid_sample(level.unflatten(2, shape), grid, align_corners=False) * share).sum(-1)
        for level, shape, grid, share in zip(
            maps.split([h * w for h, w in shapes], 2), shapes, grids, shares, strict=True
        )
    ]
    return sum(sums[1:], sums[0]).reshape(batch, heads * depth, -1).transpose(1, 2).to(value.dtype)
