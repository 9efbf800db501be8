"""Drawing with Detectron2's Visualizer, with each class always in its own colour."""

import numpy as np
from detectron2.utils.visualizer import Visualizer

from ..structures.result import FrameResult
from ..structures.tasks import Classes
from .style import drawn_instances, workflow_caption


def _as_text(label: str) -> str:
    return label.replace("$", r"\$")  # Matplotlib reads a pair of them as TeX.


def draw_with_visualizer(frame: np.ndarray, result: FrameResult, classes: Classes) -> np.ndarray:
    visualizer = Visualizer(frame)
    instances = drawn_instances(result, classes)
    for has_mask in (True, False):
        if group := [entry for entry in instances if bool(entry[0].mask) == has_mask]:
            found, colours, captions = zip(*group, strict=True)
            visualizer.overlay_instances(
                boxes=np.array([item.box for item in found]),
                masks=[item.mask for item in found] if has_mask else None,
                labels=[_as_text(caption) for caption in captions],
                assigned_colors=[tuple(np.array(colour) / 255) for colour in colours],
                alpha=0.4,
            )
    if caption := workflow_caption(result, classes):
        visualizer.draw_text(_as_text(caption), (4, 4), color="white", horizontal_alignment="left")
    return visualizer.get_output().get_image()
