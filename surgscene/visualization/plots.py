"""Figures: confusion matrices, ribbons and feature maps."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from .style import class_colour


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 8}):
        figure = Figure(figsize=(width, height), layout="constrained")
        yield figure
        figure.savefig(path, dpi=130)


def _colours(count: int) -> np.ndarray:
    return np.array([class_colour(index) for index in range(count)]) / 255 * 0.9


def _legend(owner: Any, names: Sequence[str], **place: Any) -> None:
    owner.legend(
        [Patch(color=colour) for colour in _colours(len(names))], names, frameon=False, **place
    )


def plot_confusion(path: Path, counts: np.ndarray, names: Sequence[str]) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    side = 3 + 0.3 * len(names)
    with _figure(path, side, side) as figure:
        axes = figure.subplots()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="predicted", ylabel="true", title="percent of each true class")
        for row, column in np.argwhere(shares >= 0.005):
            share = shares[row, column]
            axes.text(
                column,
                row,
                f"{100 * share:.0f}",
                ha="center",
                va="center",
                color="w" if share > 0.5 else "k",
            )


def plot_ribbons(path: Path, videos: dict[str, np.ndarray], names: Sequence[str]) -> None:
    """As the HCT paper's figure 8. Each video has [2, labelled frames]: truth, then prediction."""
    with _figure(path, 10, 1 + 0.9 * len(videos) + 0.04 * len(names)) as figure:
        for axes, (video, labels) in zip(
            figure.subplots(len(videos), squeeze=False)[:, 0], videos.items(), strict=True
        ):
            axes.imshow(_colours(len(names))[labels], aspect="auto", interpolation="nearest")
            axes.axhline(0.5, color="w", linewidth=3)
            axes.set_yticks([0, 1], ["truth", "prediction"])
            axes.set_title(video, loc="left")
        axes.set_xlabel("labelled frames, in order")
        _legend(figure, names, loc="outside lower center", ncols=4)


def plot_features(
    path: Path, tasks: dict[str, tuple[np.ndarray, np.ndarray, Sequence[str]]]
) -> None:
    """t-SNE as in the HCT paper's figure 6. Each task has features [N, C], labels [N] and names."""
    from sklearn.manifold import TSNE  # Slow to import.

    with _figure(path, 4.5 * len(tasks), 5.5) as figure:
        for axes, (task, (features, labels, names)) in zip(
            figure.subplots(1, len(tasks), squeeze=False)[0], tasks.items(), strict=True
        ):
            points = TSNE(
                perplexity=min(30, (len(features) - 1) / 3), random_state=0
            ).fit_transform(features)
            axes.scatter(
                *points.T, s=8, c=_colours(len(names))[labels], edgecolors="0.4", linewidths=0.2
            )
            axes.set(title=task, xticks=[], yticks=[])
            _legend(axes, names, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=2)
