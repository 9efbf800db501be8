"""Colours and captions, shared by every way of drawing."""

import colorsys

import numpy as np

from ..structures.result import FrameResult, Instance
from ..structures.tasks import ACTION, SEMANTIC, Classes, object_names

Colour = tuple[int, int, int]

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


def is_background(name: str, classes: Classes) -> bool:
    """Only a label map has one, as its first class. Any other class is shown, whatever its name."""
    return [name] == classes.get(SEMANTIC.name, [])[:1] and "background" in name.casefold()


def drawn_instances(result: FrameResult, classes: Classes) -> list[tuple[Instance, Colour, str]]:
    """Each instance with its colour and caption. A label map's background is not drawn."""
    names = object_names(classes)
    return [
        (found, class_colour(names.index(found.label)), _caption(found, classes))
        for found in result.found
        if not is_background(found.label, classes)
    ]


def _caption(found: Instance, classes: Classes) -> str:
    caption = found.label if np.isnan(found.score) else f"{found.label} {found.score:.0%}"
    if ACTION.name not in found.task_scores:
        return caption
    chances = np.array(found.task_scores[ACTION.name])  # They include the box's own score.
    doing = np.flatnonzero(chances >= min(chances.max(), 0.5 * np.fmin(found.score, 1)))
    return f"{caption}: {', '.join(classes[ACTION.name][index] for index in doing)}"


def workflow_caption(result: FrameResult, classes: Classes) -> str:
    scored = result.task_scores.items()
    return "   ".join(f"{task}: {classes[task][np.argmax(scores)]}" for task, scores in scored)


def clock_time(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
