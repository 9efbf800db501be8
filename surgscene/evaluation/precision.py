"""Average precision of one class, in its three definitions, for all resamples at once."""

from typing import Literal

import numpy as np

from .resampling import Resamples, ratio

Interpolation = Literal["none", "all_points", "coco"]
_COCO_RECALLS = np.linspace(0, 1, 101)
_BLOCK = 2**17  # Values per block of resamples, which then stays in the processor's cache.


def average_precision(
    scores: np.ndarray,
    hits: np.ndarray,
    frames: np.ndarray,
    positives: np.ndarray,
    resamples: Resamples,
    interpolation: Interpolation,
) -> np.ndarray:
    """[resamples], NaN where the class has no ground truth.

    Args:
        scores, hits, frames: [N], each detection's score, whether it is right, and its frame.
        positives: [resamples], how many there are to find.
    """
    order = np.argsort(-scores, kind="stable")
    scores, hits, groups = scores[order], hits[order], resamples.group[frames[order]]
    # Precision is read at each hit. Equal scores count together, except in COCO's definition.
    cuts = np.flatnonzero(hits) + 1
    if interpolation != "coco":
        cuts = np.unique(np.searchsorted(-scores, -scores[hits], side="right"))
    if not len(cuts):
        return ratio(np.zeros_like(positives), positives)

    width = resamples.weights.shape[1]
    cells = (np.searchsorted(cuts, np.arange(cuts[-1]), side="right") * width) + groups[: cuts[-1]]
    new_hits, new_all = (
        np.bincount(cells, counted, len(cuts) * width).reshape(-1, width).T.astype(float)
        for counted in (hits[: cuts[-1]], None)
    )
    all_hits, all_seen = new_hits.cumsum(1), new_all.cumsum(1)

    areas = []
    step = max(1, _BLOCK // len(cuts))
    for start in range(0, len(positives), step):
        weights, wanted = resamples.weights[start : start + step], positives[start : start + step]
        found = weights @ all_hits
        precision = found / np.maximum(weights @ all_seen, 1)
        if interpolation != "none":
            precision = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
        if interpolation == "coco":
            reached = np.searchsorted(
                _COCO_RECALLS, found / np.maximum(wanted, 1)[:, None], "right"
            )
            gains = np.diff(reached, axis=1, prepend=0) / len(_COCO_RECALLS) * wanted[:, None]
        else:
            gains = weights @ new_hits
        areas.append(np.einsum("rn,rn->r", precision, gains))
    return ratio(np.concatenate(areas), positives)
