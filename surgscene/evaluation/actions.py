"""Instrument and action mAP at IoU 0.5: every box is a detection for every class.

`mAP` matches in score order, over all frames with box labels. `mAP_official` follows PSI-AVA's
evaluator: a frame's boxes match in list order, each only to the target that it overlaps most,
and frames with no true box are left out.
"""

from collections.abc import Sequence

import numpy as np
from pycocotools import mask as coco_mask

from ..io import rle
from ..structures.result import FrameResult
from ..structures.tasks import BoxTask, Record
from .precision import average_precision
from .resampling import Metrics, Resamples, known_mean

MIN_IOU = 0.5


def box_metrics(
    records: Sequence[Record],
    results: Sequence[FrameResult],
    task: BoxTask,
    classes: int,
    resamples: Resamples,
) -> Metrics:
    frames = np.array([index for index, record in enumerate(records) if "annotations" in record])
    counts = np.zeros((len(frames), classes))
    scores, hits, official_hits = [], [], []
    for row, frame in enumerate(frames):
        objects = records[frame]["annotations"]
        found = [item for item in results[frame].found if task.name in item.task_scores]
        has_class = np.zeros((len(objects), classes), bool)
        for flags, item in zip(has_class, objects, strict=True):
            flags[task.of_object(item)] = True
        counts[row] = has_class.sum(0)
        scores.append(
            np.array([item.task_scores[task.name] for item in found], float).reshape(-1, classes)
        )
        iou = _overlaps([item.box for item in found], [item["bbox"] for item in objects])
        both = np.zeros((2, len(found), classes), bool)
        for category in np.flatnonzero(counts[row]):
            candidates = iou[:, has_class[:, category]]
            both[0, :, category] = _match_by_score(candidates, scores[-1][:, category])
            both[1, :, category] = _match_in_order(candidates)
        hits.append(both[0])
        official_hits.append(both[1])

    rows = np.repeat(np.arange(len(frames)), [len(frame_scores) for frame_scores in scores])
    labelled = np.array([bool(records[frame]["annotations"]) for frame in frames])
    positives, all_scores = resamples.total(counts, frames), np.concatenate(scores)
    metrics: Metrics = {}
    for suffix, flags, kept in (
        ("", np.concatenate(hits), np.ones(len(rows), bool)),
        ("_official", np.concatenate(official_hits), labelled[rows]),
    ):
        precision = np.column_stack(
            [
                average_precision(
                    all_scores[kept, c],
                    flags[kept, c],
                    frames[rows[kept]],
                    positives[:, c],
                    resamples,
                    "all_points",
                )
                for c in range(classes)
            ]
        )
        metrics |= {f"mAP{suffix}": known_mean(precision), f"AP{suffix}": precision}
    return metrics


def _overlaps(corners: list[list[float]], truth: list[list[float]]) -> np.ndarray:
    if not corners or not truth:
        return np.zeros((len(corners), len(truth)))
    boxes = np.array([rle.extent(box) for box in corners], float)
    return coco_mask.iou(boxes, np.array(truth, float), [0] * len(truth))


def _match_by_score(iou: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each box, best first, takes the free target that it overlaps most."""
    hits, iou = np.zeros(len(iou), bool), iou.copy()
    for box in np.lexsort((-iou.max(1), -scores)):
        target = iou[box].argmax()
        if iou[box, target] >= MIN_IOU:
            hits[box], iou[:, target] = True, 0
    return hits


def _match_in_order(iou: np.ndarray) -> np.ndarray:
    hits, close = np.zeros(len(iou), bool), np.flatnonzero(iou.max(1) >= MIN_IOU)
    hits[close[np.unique(iou[close].argmax(1), return_index=True)[1]]] = True
    return hits
