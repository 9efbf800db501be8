"""The predictions file: one JSON object per frame."""

import json
import math
from collections.abc import Iterable, Iterator
from itertools import repeat
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import UserError
from ..structures.result import FrameResult, Instance, TaskScores
from ..structures.tasks import BOX_TASKS, FRAME_TASKS, Classes, among, task_group
from . import rle
from .files import (
    PathLike,
    atomic_write,
    check_format,
    format_header,
    read_json,
    reading,
    write_json,
)

FORMAT_VERSION = 1
LINES_FILE = "predictions.jsonl"
RUN_FILE = "run.json"

_PLACE = ("video", "file", "frame", "time", "image_id")


def portable(result: FrameResult) -> FrameResult:
    """A model's result as its line will give it back: rounded, with encoded masks only."""

    def rounded(scores: TaskScores) -> TaskScores:
        return {task: [round(x, 7) for x in values] for task, values in scores.items()}

    masks = repeat(None) if result.masks is None else map(rle.encode, result.masks.cpu().numpy())
    instances = result.instances and [
        Instance(
            [round(x, 2) for x in i.box], i.label, round(i.score, 7), mask, rounded(i.task_scores)
        )
        for i, mask in zip(result.instances, masks, strict=False)
    ]
    place = {key: getattr(result, key) for key in _PLACE}
    return FrameResult(result.size, rounded(result.task_scores), instances, **place)


def to_line(result: FrameResult) -> str:
    """For a portable result."""
    line = {key: getattr(result, key) for key in _PLACE if getattr(result, key) is not None}
    line |= dict(zip(("height", "width"), result.size or (), strict=False)) | result.task_scores
    if result.instances is not None:
        line["instances"] = [
            {"box": item.box}
            | ({"label": item.label} if item.label else {})
            | ({} if math.isnan(item.score) else {"score": item.score})
            | ({"mask": item.mask} if item.mask else {})
            | item.task_scores
            for item in result.instances
        ]
    return json.dumps(line, separators=(",", ":")) + "\n"


def from_line(line: dict[str, Any]) -> FrameResult:
    """What a line lacks is found missing by whoever needs it, who can then name the frame."""
    instances = line.get("instances") and [
        Instance(
            item.get("box", []),
            item.get("label", ""),
            item.get("score", math.nan),
            item.get("mask"),
            {task.name: item[task.name] for task in among(BOX_TASKS, item)},
        )
        for item in line["instances"]
    ]
    return FrameResult(
        (line["height"], line["width"]) if "height" in line and "width" in line else None,
        {task.name: line[task.name] for task in among(FRAME_TASKS, line)},
        instances,
        *map(line.get, _PLACE),
    )


def write_predictions(folder: Path, run: dict[str, Any], results: Iterable[FrameResult]) -> None:
    write_json(folder / RUN_FILE, run)
    with atomic_write(folder / LINES_FILE) as partial, open(partial, "w") as file:
        file.writelines(map(to_line, results))


def read_results(path: PathLike) -> Iterator[FrameResult]:
    with reading(path, "predictions"), open(path, encoding="utf-8-sig") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                yield from_line(json.loads(text))
            except ValueError as error:
                raise UserError(f"Line {number} of {path} is not JSON: {error}") from error
            except (AttributeError, TypeError) as error:
                raise UserError(f"Line {number} of {path} is not a frame's prediction.") from error


def describe_run(models: list[dict[str, Any]], **settings: Any) -> dict[str, Any]:
    """The content of run.json. Each of `models` has `model`, `task` and `classes`."""
    classes: Classes = {}
    for model in models:
        for task, names in task_group(model["task"]).by_task(model["classes"]).items():
            classes[task] = list(dict.fromkeys([*classes.get(task, []), *names]))
    header = format_header("predictions", FORMAT_VERSION) | {"version": __version__}
    return header | {"classes": classes, "models": models, **settings}


def read_run(folder: PathLike) -> dict[str, Any] | None:
    path = Path(folder, RUN_FILE)
    if not path.exists():
        return None
    run = read_json(path)
    with reading(path, "a run's description"):
        check_format(path, run, "predictions", FORMAT_VERSION)
    return run
