"""The files of an evaluation: numbers, tables, plots and the worst frames."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..evaluation.scoring import Scores
from ..io.files import write_json
from ..io.images import read_frame
from ..structures.result import FrameResult
from ..structures.tasks import FRAME_TASKS, INSTANCES, among, object_names
from .overlay import draw_overlay, tile, truth_of
from .plots import plot_confusion, plot_ribbons
from .tables import metric_tables, render, write_csv

_WORST_FRAMES = 12


def write_evaluation(folder: Path, scores: Scores, summary: dict[str, Any]) -> None:
    write_json(folder / "metrics.json", summary)
    for name, table in metric_tables(summary):
        write_csv(folder / "tables" / f"{name}.csv", table)
        for suffix, style in (("md", "github"), ("tex", "latex_booktabs")):
            (folder / "tables" / f"{name}.{suffix}").write_text(
                render(table, style) + "\n", encoding="utf-8"
            )
    for group, counts in scores.confusions.items():
        names = [*scores.classes[group], "nothing"][: len(counts)]
        write_csv(
            folder / "tables" / f"{group}_confusion.csv",
            [["true", *names], *([n, *row] for n, row in zip(names, counts.tolist(), strict=True))],
        )
        plot_confusion(folder / f"{group}_confusion.png", counts, names)
    for task in among(FRAME_TASKS, scores.metrics):
        videos = defaultdict(list)
        for record, result in zip(scores.records, scores.results, strict=True):
            for label in task.labels(record):
                videos[record["video"]].append((label, np.argmax(result.task_scores[task.name])))
        plot_ribbons(
            folder / f"{task.name}_ribbons.png",
            {v: np.array(pairs).T for v, pairs in videos.items()},
            scores.classes[task.name],
        )
    _write_gallery(folder / "worst_frames.jpg", scores)


def _write_gallery(path: Path, scores: Scores) -> None:
    """Truth beside prediction. Labels can be scored without their frames; then there is none."""
    if scores.frame_quality is None:
        return
    classes = {scores.tasks[group].name: names for group, names in scores.classes.items()}
    named, least = object_names(classes), 0.5 if INSTANCES.name in classes else 0
    pictures = []
    for index in np.argsort(scores.frame_quality)[:_WORST_FRAMES]:
        record, result = scores.records[index], scores.results[index]
        quality = scores.frame_quality[index]
        if np.isnan(quality) or not os.path.exists(record["file_name"]):
            continue
        shown = FrameResult(
            task_scores={task: x for task, x in result.task_scores.items() if task in classes},
            instances=[i for i in result.found if i.label in named and not i.score < least],
        )
        frame = read_frame(record)
        name = f"{record['video']} {os.path.basename(record['file_name'])}"
        pictures.append((draw_overlay(frame, truth_of(record, classes), classes), f"truth: {name}"))
        pictures.append((draw_overlay(frame, shown, classes), f"prediction: quality {quality:.0%}"))
    if pictures:
        tile(pictures, columns=4).save(path, quality=88)
