"""Scores as plain numbers, in percent."""

import warnings
from typing import Any

import numpy as np

from ..structures.names import positions
from ..structures.tasks import SEMANTIC
from .resampling import Metrics
from .scoring import Scores

RESAMPLES = 1000


def summarise(scores: Scores, against: Scores | None = None) -> dict[str, Any]:
    """By group and metric: a number, or a list in class order. None means no ground truth.

    "intervals" holds 95% bounds in the same layout, and "difference" this run less the other.
    """
    summary: dict[str, Any] = _with_intervals(scores.metrics) | {"classes": scores.classes}
    for group, videos in scores.per_video.items():
        summary[group]["per_video"] = {video: _points(metrics) for video, metrics in videos.items()}
    for group, metrics in scores.metrics.items():
        per_class = next(values[0] for values in metrics.values() if values.ndim == 2)
        if scores.tasks[group] is not SEMANTIC:
            names = zip(scores.classes[group], per_class, strict=True)
            summary[group]["absent_classes"] = [name for name, value in names if np.isnan(value)]
    if against:
        summary["difference"] = _with_intervals(
            {g: _difference(scores, against, g) for g in scores.metrics if g in against.metrics}
        )
    notes = scores.notes + [
        f"Of the other predictions: {note}"
        for note in (against.notes if against else [])
        if note not in scores.notes
    ]
    more = {"training_videos": scores.training_videos, "notes": notes}
    return summary | {key: value for key, value in more.items() if value}


def _difference(scores: Scores, against: Scores, group: str) -> Metrics:
    """Class by class, by name. One that the other run lacks has no difference."""
    found = positions(scores.classes[group], against.classes[group])
    columns = [-1 if index is None else index for index in found]
    others = {
        name: values
        if values.ndim == 1
        else np.c_[values, np.full(len(values), np.nan)][:, columns]
        for name, values in against.metrics[group].items()
    }
    return {name: values - others[name] for name, values in scores.metrics[group].items()}


def flat_results(scores: Scores) -> dict[str, dict[str, float]]:
    """As Detectron2's evaluators give them, with a class's value under "AP-tool"."""
    results: dict[str, dict[str, float]] = {}
    for group, metrics in scores.metrics.items():
        flat: dict[str, Any] = {}
        for name, value in _points(metrics).items():
            if isinstance(value, list):
                named = zip(scores.classes[group], value, strict=True)
                flat |= {f"{name.removeprefix('class_')}-{label}": v for label, v in named}
            else:
                flat[name] = value
        results[group] = {name: value for name, value in flat.items() if value is not None}
    return results


def _with_intervals(groups: dict[str, Metrics]) -> dict[str, Any]:
    summary: dict[str, Any] = {group: _points(metrics) for group, metrics in groups.items()}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")  # A class with no ground truth.
        intervals = {
            group: {
                name: _percent(np.nanpercentile(values[1:], [2.5, 97.5], axis=0).T)
                for name, values in metrics.items()
            }
            for group, metrics in groups.items()
            if len(next(iter(metrics.values()))) > 1
        }
    return summary | ({"intervals": intervals} if intervals else {})


def _points(metrics: Metrics) -> dict[str, Any]:
    return {name: _percent(values[0]) for name, values in metrics.items()}


def _percent(values: np.ndarray) -> Any:
    return np.where(np.isnan(values), np.array(None), 100 * values).tolist()
