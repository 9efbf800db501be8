"""mIoU and Dice under the two protocols that papers use.

challenge: per frame, the mean over the classes in its ground truth, background left out; then
    the mean over frames that have such a class. EndoVis2018's own.
pooled: one confusion matrix; the mean over the classes that occur in the truth or the
    prediction, background included.
"""

from collections.abc import Sequence

import numpy as np

from ..io import rle
from ..io.images import read_label_map
from ..structures.result import FrameResult
from ..structures.tasks import IGNORE, Record
from .resampling import Metrics, Resamples, known_mean, ratio


def frame_confusions(
    records: Sequence[Record], results: Sequence[FrameResult], names: list[str]
) -> np.ndarray:
    """[frames, true class, predicted class] pixel counts. Uncovered pixels are class 0."""
    confusions = np.zeros((len(records), len(names), len(names)), np.int64)
    for confusion, record, result in zip(confusions, records, results, strict=True):
        truth = read_label_map(record)
        predicted = np.zeros_like(truth, order="F")
        for region in sorted(result.found, key=lambda region: region.score):
            assert region.mask
            predicted[rle.decode(region.mask)] = names.index(region.label)
        pairs = (truth.astype(np.intp) * len(names) + predicted)[truth != IGNORE]
        confusion.flat = np.bincount(pairs, minlength=confusion.size)
    return confusions


def overlaps(confusions: np.ndarray) -> dict[str, np.ndarray]:
    """IoU and Dice per class, from [..., true, predicted] counts."""
    shared = np.diagonal(confusions, axis1=-2, axis2=-1)
    both = confusions.sum(-1) + confusions.sum(-2)
    return {"IoU": ratio(shared, both - shared), "Dice": ratio(2 * shared, both)}


def challenge_overlaps(confusions: np.ndarray) -> dict[str, np.ndarray]:
    counted = confusions.sum(-1) > 0
    counted[:, 0] = False
    return {name: np.where(counted, v, np.nan) for name, v in overlaps(confusions).items()}


def semantic_metrics(confusions: np.ndarray, resamples: Resamples) -> Metrics:
    metrics = {}
    for name, values in challenge_overlaps(confusions).items():
        metrics[f"m{name}_challenge"] = resamples.mean(known_mean(values))
        metrics[f"class_{name}_challenge"] = resamples.mean(values)
    for name, values in overlaps(resamples.total(confusions)).items():
        metrics[f"m{name}_pooled"] = known_mean(values)
        metrics[f"class_{name}_pooled"] = values
    return metrics
