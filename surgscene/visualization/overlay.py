"""Drawing a frame's predictions, fast enough to keep up with a video."""

from functools import lru_cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ..io import rle
from ..io.images import read_label_map
from ..structures.result import FrameResult, Instance, TaskScores
from ..structures.tasks import (
    ACTION,
    FRAME_TASKS,
    IGNORE,
    INSTANCES,
    INSTRUMENT,
    SEMANTIC,
    Classes,
    Record,
    Task,
)
from .style import Colour, drawn_instances, workflow_caption

_OPACITY = 0.35


@lru_cache(maxsize=1024)
def _tag(text: str, size: int, colour: Colour) -> np.ndarray:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
    text = " ".join(text.split())
    tag = Image.new("RGB", (round(font.getlength(text)) + 6, round(size * 1.35)), colour)
    ImageDraw.Draw(tag).text((3, 0), text, "black" if sum(colour) > 200 else "white", font)
    return np.asarray(tag)


def put_text(
    canvas: np.ndarray, text: str, x: float, y: float, colour: Colour = (20, 20, 20)
) -> None:
    """At x, y, or as near as keeps it inside."""
    height, width = canvas.shape[:2]
    tag = _tag(text, max(10, height // 34), colour)[:height, :width]
    left, top = (
        int(np.clip(at, 0, room))
        for at, room in ((x, width - tag.shape[1]), (y, height - len(tag)))
    )
    canvas[top : top + len(tag), left : left + tag.shape[1]] = tag


def draw_overlay(frame: np.ndarray, result: FrameResult, classes: Classes) -> np.ndarray:
    """A copy of the uint8 RGB frame with masks, boxes, and the phase and step."""
    canvas, pen = frame.copy(), max(1, len(frame) // 400)
    instances = drawn_instances(result, classes)[::-1]  # The surest lies on top.
    for found, colour, _ in instances:
        if found.mask and rle.area(found.mask):
            x, y, width, height = map(int, rle.bounds(found.mask))
            window = np.s_[y : y + height, x : x + width]
            mask = np.ascontiguousarray(rle.decode(found.mask)[window]).view(np.uint8)
            part = canvas[window]
            tint = np.column_stack([np.eye(3) * (1 - _OPACITY), np.array(colour) * _OPACITY])
            part[:] = cv2.copyTo(cv2.transform(part, tint), mask, part.copy())
            outlines, _ = cv2.findContours(
                mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y)
            )
            cv2.drawContours(canvas, outlines, -1, colour, pen, cv2.LINE_AA)
    for found, colour, caption in instances:
        x0, y0, x1, y1 = map(round, found.box)
        cv2.rectangle(canvas, (x0, y0), (x1 - 1, y1 - 1), colour, pen if found.mask else 2 * pen)
        put_text(canvas, caption, x0, y0, colour)
    if caption := workflow_caption(result, classes):
        put_text(canvas, caption, canvas.shape[1], 0)  # A player's controls cover the bottom.
    return canvas


def truth_of(record: Record, classes: Classes) -> FrameResult:
    """A frame's labels in the form of a prediction, so that both are drawn alike."""

    def flags(task: Task, labels: list[int]) -> TaskScores:
        names = classes.get(task.name, [])
        return (
            {task.name: [float(n in labels) for n in range(len(names))]} if names and labels else {}
        )

    result = FrameResult(instances=[])
    for task in FRAME_TASKS:
        result.task_scores |= flags(task, task.labels(record))
    names = classes.get(INSTANCES.name, classes.get(INSTRUMENT.name))
    if names and INSTANCES.label_key in record:
        result.instances = [
            Instance(
                rle.corners(item["bbox"]),
                names[item["category_id"]],
                mask=item.get("segmentation"),
                task_scores=flags(ACTION, ACTION.of_object(item)),
            )
            for item in record[INSTANCES.label_key]
        ]
    elif SEMANTIC.name in classes and SEMANTIC.label_key in record:
        labels = read_label_map(record)
        masks = {index: rle.encode(labels == index) for index in np.setdiff1d(labels, [IGNORE])}
        result.instances = [
            Instance(rle.corners(rle.bounds(mask)), classes[SEMANTIC.name][index], mask=mask)
            for index, mask in masks.items()
        ]
    return result


def tile(pictures: list[tuple[np.ndarray, str]], columns: int, width: int = 480) -> Image.Image:
    """Captioned pictures in a grid."""
    height = max(round(width * picture.shape[0] / picture.shape[1]) for picture, _ in pictures)
    height = min(height, 2 * width)
    rows, bar = -(-len(pictures) // columns), 18
    sheet = Image.new("RGB", (columns * (width + 4), rows * (height + bar + 4)), (20, 20, 20))
    for index, (picture, caption) in enumerate(pictures):
        left, top = index % columns * (width + 4), index // columns * (height + bar + 4)
        sheet.paste(Image.fromarray(_tag(caption, 12, (20, 20, 20))[:, :width]), (left, top))
        sheet.paste(ImageOps.contain(Image.fromarray(picture), (width, height)), (left, top + bar))
    return sheet
