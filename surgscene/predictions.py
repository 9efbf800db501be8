"""The predictions file: one JSON object per frame."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from . import __version__, rle
from .errors import UserError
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

Line = dict[str, Any]


def to_line(output: dict[str, Any], classes: Any) -> Line:
    """A model's output as builtins; `classes` are the model's."""
    line: Line = {task: _numbers(output[task]) for task in ("phase", "step") if task in output}
    if "instances" not in output:
        return line
    found = output["instances"].to("cpu")
    names = classes["instrument"] if isinstance(classes, dict) else classes
    columns = {
        "box": _numbers(found.pred_boxes.tensor, 2),
        "label": [names[index] for index in found.pred_classes.tolist()],
        "score": _numbers(found.scores),
    }
    if found.has("pred_masks"):
        columns["mask"] = [rle.encode(mask) for mask in found.pred_masks.numpy()]
    columns |= {t: _numbers(found.get(t)) for t in ("instrument", "action") if found.has(t)}
    rows = zip(*columns.values(), strict=True)
    return line | {"instances": [dict(zip(columns, row, strict=True)) for row in rows]}


def _numbers(tensor: Any, digits: int = 7) -> list[Any]:
    return np.round(tensor.cpu().double().numpy(), digits).tolist()


def dump_line(line: Line) -> str:
    return json.dumps(line, separators=(",", ":")) + "\n"


def write_predictions(folder: Path, run: dict[str, Any], lines: Iterable[Line]) -> None:
    write_json(folder / RUN_FILE, run)
    with atomic_write(folder / LINES_FILE) as partial, open(partial, "w") as file:
        file.writelines(map(dump_line, lines))


def read_lines(path: PathLike) -> Iterator[Line]:
    with reading(path, "predictions"), open(path, encoding="utf-8-sig") as file:
        for number, text in enumerate(file, 1):
            if not text.strip():
                continue
            try:
                line = json.loads(text)
            except ValueError as error:
                raise UserError(f"Line {number} of {path} is not JSON: {error}") from error
            if not isinstance(line, dict):
                raise UserError(f"Line {number} of {path} is not a JSON object.")
            yield line


def describe_run(models: list[dict[str, Any]], **settings: Any) -> dict[str, Any]:
    """The content of run.json. Each of `models` has `model`, `task` and `classes`."""
    classes: dict[str, list[str]] = {}
    for model in models:
        named = (
            model["classes"] if model["task"] == "workflow" else {model["task"]: model["classes"]}
        )
        for kind, names in named.items():
            classes[kind] = list(dict.fromkeys([*classes.get(kind, []), *names]))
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
