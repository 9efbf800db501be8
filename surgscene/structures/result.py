"""What is known of one frame, from the model to the file, the overlay and the metrics."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

Rle = dict[str, Any]  # COCO's compressed run lengths: `size`, and `counts` as text.
TaskScores = dict[str, list[float]]  # By task, a score for each of its classes.


@dataclass(slots=True)
class Instance:
    box: list[float]  # x0, y0, x1, y1 in the frame's pixels
    label: str = ""
    score: float = math.nan  # A true object has none.
    mask: Rle | None = None
    task_scores: TaskScores = field(default_factory=dict)


@dataclass(slots=True)
class FrameResult:
    """`instances` is None if nothing looked for any, and empty if none was found."""

    size: tuple[int, int] | None = None  # Height and width.
    task_scores: TaskScores = field(default_factory=dict)
    instances: list[Instance] | None = None

    # Which frame this is, as far as that is known. An image has no time.
    video: str | None = None
    file: str | None = None
    frame: int | None = None
    time: float | None = None
    image_id: int | str | None = None

    # These stay on the model's device, until `portable` encodes the masks and drops the rest.
    masks: "Tensor | None" = None  # bool [instances, H, W]
    label_scores: "Tensor | None" = None  # [classes, H, W]
    features: "dict[str, Tensor] | None" = None

    @property
    def found(self) -> list[Instance]:
        return self.instances or []

    def add(self, other: "FrameResult") -> None:
        """Takes in another model's portable result for the same frame."""
        self.task_scores = self.task_scores | other.task_scores
        if other.instances is not None:
            self.instances = self.found + other.instances
