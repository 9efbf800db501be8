"""Scores as plain numbers, in percent."""

import warnings
from typing import Any

import numpy as np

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
        if group != "sem_seg":
            names = zip(scores.classes[group], per_class, strict=True)
            summary[group]["absent_classes"] = [name for name, value in names if np.isnan(value)]
    if against:
        summary["difference"] = _with_intervals(
            {
                group: {
                    name: values - against.metrics[group][name] for name, values in metrics.items()
                }
                for group, metrics in scores.metrics.items()
                if group in against.metrics
            }
        )
    return summary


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
