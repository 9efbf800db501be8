"""Operations on instance masks."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def mask_boxes(masks: Tensor, stray_share: float = 0.0) -> Tensor:
    """Bounds of boolean masks [..., H, W] as x0, y0, x1, y1; far edges exclusive, zeros if empty.

    A detached part that holds less than `stray_share` of its mask does not stretch the box.
    """
    x0, x1 = _extent(_count(masks, -2), stray_share)
    y0, y1 = _extent(_count(masks, -1), stray_share)
    return torch.stack([x0, y0, x1, y1], -1).float()


def _count(masks: Tensor, axis: int) -> Tensor:
    """Summed as bytes, 255 at a time: a wider sum would first copy the masks into its own type."""
    if torch.compiler.is_exporting():  # ONNX has no sum of bytes.
        return masks.float().sum(axis)
    runs = masks.view(torch.uint8).split(255, axis)
    return torch.stack([run.sum(axis, dtype=torch.uint8) for run in runs]).float().sum(0)


def _extent(profile: Tensor, stray_share: float) -> tuple[Tensor, Tensor]:
    occupied = profile > 0
    if stray_share:
        run = (~occupied).cumsum(-1)  # Empty rows or columns part the runs.
        mass = F.pad(torch.zeros_like(profile), (0, 1)).scatter_add_(-1, run, profile)
        least = torch.minimum(stray_share * mass.sum(-1), mass.amax(-1))
        occupied &= mass.gather(-1, run) >= least.unsqueeze(-1)
    index = torch.arange(profile.shape[-1], device=profile.device)
    end = torch.where(occupied, index + 1, 0).amax(-1)
    return torch.where(occupied, index, end.unsqueeze(-1)).amin(-1), end


def resize_maps(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bilinear resizing of [B, C, H, W], with pixel centres aligned."""
    if tuple(maps.shape[-2:]) == tuple(size):
        return maps
    return F.interpolate(maps, size, mode="bilinear", align_corners=False)


def padded_size(size: Sequence[int], multiple: int) -> tuple[int, int]:
    return size[0] + -size[0] % multiple, size[1] + -size[1] % multiple


def pad_maps(maps: Tensor, size: Sequence[int]) -> Tensor:
    """Zeros below and to the right of [..., H, W], so that no coordinate moves."""
    margins = (0, size[1] - maps.shape[-1], 0, size[0] - maps.shape[-2])
    return F.pad(maps, margins) if any(margins) else maps


def sample_points(maps: Tensor, points: Tensor) -> Tensor:
    """Reads [N, C, H, W] at [N, P, 2] points (x, y as fractions of the map), giving [N, C, P]."""
    grid = (2 * points - 1).unsqueeze(1)
    return F.grid_sample(maps.float(), grid, align_corners=False).squeeze(2)
