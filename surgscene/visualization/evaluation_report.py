"""The files of an evaluation: numbers, tables, plots and the worst frames."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ..evaluation.scoring import Scores
from ..files import write_json
from ..images import read_frame
from .overlay import draw_overlay, tile, truth_line
from .plots import plot_confusion, plot_ribbons
from .tables import metric_tables, render, write_csv

_WORST_FRAMES = 12
_KINDS = {"bbox": "instances", "segm": "instances", "sem_seg": "semantic"}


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
    for task in scores.metrics.keys() & {"phase", "step"}:
        videos = defaultdict(list)
        for record, line in zip(scores.records, scores.lines, strict=True):
            if task in record:
                videos[record["video"]].append((record[task], np.argmax(line[task])))
        plot_ribbons(
            folder / f"{task}_ribbons.png",
            {v: np.array(pairs).T for v, pairs in videos.items()},
            scores.classes[task],
        )
    _write_gallery(folder / "worst_frames.jpg", scores)


def _write_gallery(path: Path, scores: Scores) -> None:
    """Truth beside prediction. Labels can be scored without their frames; then there is none."""
    if scores.frame_quality is None:
        return
    classes = {_KINDS.get(group, group): names for group, names in scores.classes.items()}
    pictures = []
    for index in np.argsort(scores.frame_quality)[:_WORST_FRAMES]:
        record = scores.records[index]
        line = scores.lines[index]
        quality = scores.frame_quality[index]
        if np.isnan(quality) or not os.path.exists(record["file_name"]):
            continue
        least = 0.5 if "instances" in classes else 0
        named = {name for names in classes.values() for name in names}
        shown = [
            item
            for item in line.get("instances", [])
            if item.get("label") in named and item.get("score", 1) >= least
        ]
        line = {
            task: line[task] for task in ("phase", "step") if task in classes and task in line
        } | {"instances": shown}
        frame = read_frame(record)
        name = f"{record['video']} {os.path.basename(record['file_name'])}"
        pictures.append(
            (draw_overlay(frame, truth_line(record, classes), classes), f"truth: {name}")
        )
        pictures.append((draw_overlay(frame, line, classes), f"prediction: quality {quality:.0%}"))
    if pictures:
        tile(pictures, columns=4).save(path, quality=88)
