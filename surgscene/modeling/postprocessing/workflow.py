"""HCT's probabilities for one clip as its keyframe's result."""

from collections.abc import Mapping

from torch import Tensor

from ...structures.result import FrameResult, Instance
from ...structures.tasks import BOX_TASKS, FRAME_TASKS, INSTRUMENT, Classes, among, object_names


def workflow_result(
    chances: Mapping[str, Tensor],
    proposals: Mapping[str, Tensor],
    size: tuple[int, int],
    classes: Classes,
) -> FrameResult:
    """A box task's `chances` have a row for each of the `proposals`, and then padding."""
    frame_scores = {task.name: chances[task.name].tolist() for task in among(FRAME_TASKS, chances)}
    if "scores" not in proposals:
        return FrameResult(size, frame_scores)
    sureness, names = proposals["scores"].cpu(), object_names(classes)
    # A class's score is the chance that the box is an instrument at all, and has that class.
    tables = {
        task.name: (chances[task.name][: len(sureness)].cpu() * sureness[:, None]).tolist()
        for task in among(BOX_TASKS, chances)
    }
    boxes = proposals["boxes"].cpu() * sureness.new_tensor(size[::-1] * 2)
    found = []
    for row, (box, score) in enumerate(zip(boxes.tolist(), sureness.tolist(), strict=True)):
        scores = {task: table[row] for task, table in tables.items()}
        kinds = scores.get(INSTRUMENT.name, [1])
        found.append(Instance(box, names[kinds.index(max(kinds))], score, None, scores))
    return FrameResult(size, frame_scores, found)
