"""The bootstrap over videos. A metric is computed for all resamples at once, as an array whose
first row is the data as it is.
"""

from collections.abc import Sequence

import numpy as np

from ..structures.tasks import Record

# Many short "videos" are pooled into this many groups, which keeps the resampling valid and small.
MAX_GROUPS = 200

Metrics = dict[str, np.ndarray]  # Each [resamples], or [resamples, classes], as a fraction.


class Resamples:
    """`weights` [resamples, groups] says how often each group of frames is drawn."""

    def __init__(self, records: Sequence[Record], count: int) -> None:
        names, self.video = np.unique([record["video"] for record in records], return_inverse=True)
        self.videos: list[str] = names.tolist()
        self.group = self.video % MAX_GROUPS  # Of each frame.
        groups = min(len(names), MAX_GROUPS)
        count = count if groups > 1 else 0
        drawn = np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), count)
        self.weights = np.vstack([np.ones(groups), drawn])

    def total(self, per_frame: np.ndarray, frames: np.ndarray | slice = slice(None)) -> np.ndarray:
        """[resamples, ...] sums of values [N, ...] that belong to the given frames."""
        sums = np.zeros((self.weights.shape[1], *per_frame.shape[1:]))
        np.add.at(sums, self.group[frames], per_frame)
        return np.tensordot(self.weights, sums, 1)

    def mean(self, per_frame: np.ndarray, frames: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The same for means, which leave NaN out."""
        known = ~np.isnan(per_frame)
        return ratio(self.total(np.nan_to_num(per_frame), frames), self.total(known, frames))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to measure."""
    return part / np.where(whole > 0, whole, np.nan)


def known_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    return ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))
