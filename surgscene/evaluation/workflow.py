"""Phase and step metrics: over all frames, per video, and per segment."""

from collections.abc import Sequence

import numpy as np

from .precision import average_precision
from .resampling import Metrics, Resamples, known_mean, ratio

SEGMENT_OVERLAPS = (10, 25, 50)


def confusion_matrix(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    return np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, classes)


def frame_metrics(
    truth: np.ndarray, scores: np.ndarray, frames: np.ndarray, resamples: Resamples
) -> Metrics:
    """`truth` [N] and `scores` [N, classes] belong to the `frames`, in time order per video."""
    classes, predicted = scores.shape[1], scores.argmax(1)
    videos = [
        np.flatnonzero(resamples.video[frames] == v) for v in np.unique(resamples.video[frames])
    ]
    firsts = frames[[video[0] for video in videos]]
    confusions = np.array([confusion_matrix(truth[v], predicted[v], classes) for v in videos])
    pooled = resamples.total(confusions, firsts)
    right, positives = np.diagonal(pooled, axis1=1, axis2=2), pooled.sum(2)
    precision = np.column_stack(
        [
            average_precision(scores[:, c], truth == c, frames, positives[:, c], resamples, "none")
            for c in range(classes)
        ]
    )
    metrics = {
        "mAP": known_mean(precision),
        "accuracy": ratio(right.sum(1), positives.sum(1)),
        "balanced_accuracy": known_mean(ratio(right, positives)),
        "AP": precision,
    }
    per_video = [
        _class_means(confusion) | _segment_scores(truth[video], predicted[video])
        for confusion, video in zip(confusions, videos, strict=True)
    ]
    for name in per_video[0]:
        metrics[name] = resamples.mean(np.array([video[name] for video in per_video]), firsts)
    return metrics


def _class_means(confusion: np.ndarray) -> dict[str, float]:
    """Over the classes in this video's truth; one that is never predicted has precision 0."""
    present = confusion.sum(1) > 0
    right, true, claimed = (
        x[present] for x in (confusion.diagonal(), confusion.sum(1), confusion.sum(0))
    )
    return {
        "video_accuracy": right.sum() / true.sum(),
        "video_precision": np.mean(right / np.maximum(claimed, 1)),
        "video_recall": np.mean(right / true),
        "video_F1": np.mean(2 * right / (true + claimed)),
        "video_jaccard": np.mean(right / (true + claimed - right)),
    }


def segments(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The label, start and exclusive end of each run."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    return labels[starts], starts, np.r_[starts[1:], len(labels)]


def _segment_scores(truth: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """The edit score and F1 at overlaps of Lea et al. (2017)."""
    (labels, starts, ends), (found, found_starts, found_ends) = segments(truth), segments(predicted)
    scores = {"edit": 1 - _edit_distance(labels.tolist(), found) / max(len(labels), len(found))}
    # Both sets of segments tile the video, so the pairs that overlap are those at the cuts.
    cuts = np.union1d(starts, found_starts)
    true, guess = (np.searchsorted(s, cuts, "right") - 1 for s in (starts, found_starts))
    shared = np.diff(np.r_[cuts, len(truth)])
    union = np.maximum(ends[true], found_ends[guess]) - np.minimum(
        starts[true], found_starts[guess]
    )
    iou = np.where(labels[true] == found[guess], shared / union, 0)
    order = np.lexsort((-iou, guess))
    best = order[np.unique(guess[order], return_index=True)[1]]
    for overlap in SEGMENT_OVERLAPS:
        right = len(np.unique(true[best][iou[best] >= overlap / 100]))
        scores[f"F1@{overlap}"] = 2 * right / (len(labels) + len(found))
    return scores


def _edit_distance(first: Sequence[int], second: np.ndarray) -> int:
    steps = np.arange(len(second) + 1)
    row = steps
    for label in first:
        row = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (second != label))]
        row = np.minimum.accumulate(row - steps) + steps
    return int(row[-1])
