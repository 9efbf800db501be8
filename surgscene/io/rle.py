"""COCO's mask encodings. Inside surgscene every mask is compressed RLE with text counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from ..structures.result import Rle


def encode(mask: np.ndarray) -> Rle:
    return _as_text(coco_mask.encode(np.asfortranarray(mask, dtype=np.uint8)))


def decode(rle: Rle) -> np.ndarray:
    """bool [H, W]."""
    runs = run_lengths(rle["counts"])
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"][::-1]).T


def area(rle: Rle) -> int:
    return int(coco_mask.area(rle))


def bounds(rle: Rle) -> list[float]:
    """x, y, width, height."""
    return coco_mask.toBbox(rle).tolist()


def corners(box: Sequence[float]) -> list[float]:
    """From COCO's x, y, width, height."""
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def extent(box: Sequence[float]) -> list[float]:
    """From corners to COCO's x, y, width, height."""
    return [box[0], box[1], box[2] - box[0], box[3] - box[1]]


def standardise(segmentation: Any, height: int, width: int) -> Rle:
    """From polygons or either form of RLE. Raises ValueError for one that is no such mask."""
    if isinstance(segmentation, list):
        polygons = [polygon for polygon in segmentation if len(polygon) >= 6]
        if not polygons:
            raise ValueError("its outline has fewer than three points")
        if not all(np.abs(polygon).max() < 16 * max(height, width) for polygon in polygons):
            raise ValueError("its outline lies far outside the frame")
        return _as_text(coco_mask.merge(coco_mask.frPyObjects(polygons, height, width)))
    if list(segmentation["size"]) != [height, width]:
        raise ValueError(
            f"its mask has size {segmentation['size']} in a frame of {[height, width]}"
        )
    counts = segmentation["counts"]
    runs = np.array(counts) if isinstance(counts, list) else run_lengths(counts)
    # pycocotools trusts the runs, and reads past its buffer or hangs when they are wrong.
    if runs.sum() != height * width or runs.min() < 0:
        raise ValueError(f"its mask's runs sum to {runs.sum()}, not to {height}x{width}")
    if isinstance(counts, list):
        segmentation = coco_mask.frPyObjects(segmentation, height, width)
    return _as_text(segmentation)


def _as_text(rle: Rle) -> Rle:
    counts = rle["counts"]
    text = counts.decode() if isinstance(counts, bytes) else counts
    return {"size": [int(side) for side in rle["size"]], "counts": text}


def run_lengths(counts: str | bytes) -> np.ndarray:
    """The run lengths in a compressed string, which pycocotools does not expose.

    A number is a series of 5-bit groups, low first, each with a "more" bit and offset by 48.
    From the fourth on, a number is the difference from the run two before.
    """
    codes = np.frombuffer(counts.encode() if isinstance(counts, str) else counts, np.uint8) - 48
    ends = np.flatnonzero(codes & 32 == 0)
    if not len(ends) or ends[-1] != len(codes) - 1:
        raise ValueError("its mask's counts are cut short")
    starts = np.r_[0, ends[:-1] + 1]
    shifts = 5 * (np.arange(len(codes)) - np.repeat(starts, ends - starts + 1))
    runs = np.add.reduceat((codes & 31).astype(np.int64) << shifts, starts)
    runs -= (codes[ends] & 16 != 0).astype(np.int64) << (shifts[ends] + 5)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
