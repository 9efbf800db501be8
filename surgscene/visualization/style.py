"""Colours and captions, shared by every way of drawing."""

import colorsys
from typing import Any

import numpy as np

from ..predictions import Line

Colour = tuple[int, int, int]
Classes = dict[str, list[str]]  # By kind, as in run.json.

# Far from tissue's reds first. After these, hues follow the golden angle.
_FIRST = [
    "f5e135",
    "35d6f5",
    "ff8c1a",
    "4fe05a",
    "4d79ff",
    "f2f2f2",
    "d966ff",
    "12a594",
    "ff9ec4",
    "a3b81f",
]


def class_colour(index: int) -> Colour:
    if index < len(_FIRST):
        red, green, blue = bytes.fromhex(_FIRST[index])
    else:
        shares = colorsys.hsv_to_rgb(index * 0.618034 % 1, 0.65, 0.9)
        red, green, blue = (round(255 * share) for share in shares)
    return red, green, blue


def object_names(classes: Classes) -> list[str]:
    kinds = ("instances", "semantic", "instrument")
    return list(dict.fromkeys(name for kind in kinds for name in classes.get(kind, [])))


def is_background(name: str, classes: Classes) -> bool:
    """Only a label map has one, as its first class. Any other class is shown, whatever its name."""
    return [name] == classes.get("semantic", [])[:1] and "background" in name.casefold()


def drawn_instances(line: Line, classes: Classes) -> list[tuple[dict[str, Any], Colour, str]]:
    """Each instance with its colour and caption. A label map's background is not drawn."""
    names = object_names(classes)
    return [
        (found, class_colour(names.index(found["label"])), _caption(found, classes))
        for found in line.get("instances", [])
        if not is_background(found["label"], classes)
    ]


def _caption(found: dict[str, Any], classes: Classes) -> str:
    caption = found["label"] + (f" {found['score']:.0%}" if "score" in found else "")
    if "action" not in found:
        return caption
    chances = np.array(found["action"])  # They include the box's own score.
    doing = np.flatnonzero(chances >= min(chances.max(), 0.5 * found.get("score", 1)))
    return f"{caption}: {', '.join(classes['action'][index] for index in doing)}"


def workflow_caption(line: Line, classes: Classes) -> str:
    tasks = [task for task in ("phase", "step") if task in line]
    return "   ".join(f"{task}: {classes[task][int(np.argmax(line[task]))]}" for task in tasks)


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
