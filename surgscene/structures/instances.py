"""The border with Detectron2, whose models give a dict with `instances` or `sem_seg`."""

from typing import Any

import torch
from detectron2.structures import Boxes, Instances

from .result import FrameResult, Instance
from .tasks import BOX_TASKS, FRAME_TASKS, Classes, among, object_names


def to_detectron2(result: FrameResult, classes: Classes, device: torch.device) -> dict[str, Any]:
    """From the result that a model with `classes` has just given."""
    output: dict[str, Any] = {
        task: torch.tensor(scores, device=device) for task, scores in result.task_scores.items()
    }
    if result.instances is not None:
        found, names = result.instances, object_names(classes)

        def column(values: list[Any], *shape: int, dtype: torch.dtype = torch.float32) -> Any:
            return torch.tensor(values, dtype=dtype, device=device).view(len(found), *shape)

        output["instances"] = instances = Instances(
            result.size,
            pred_boxes=Boxes(column([item.box for item in found], 4)),
            scores=column([item.score for item in found]),
            pred_classes=column([names.index(item.label) for item in found], dtype=torch.int64),
        )
        if result.masks is not None:
            instances.pred_masks = result.masks
        for task in (task.name for task in among(BOX_TASKS, classes)):
            instances.set(
                task, column([item.task_scores[task] for item in found], len(classes[task]))
            )
    dense = {"sem_seg": result.label_scores, "features": result.features}
    return output | {key: value for key, value in dense.items() if value is not None}


def from_detectron2(output: dict[str, Any], classes: Classes) -> FrameResult:
    scores = {task.name: output[task.name].tolist() for task in among(FRAME_TASKS, output)}
    result = FrameResult(task_scores=scores, label_scores=output.get("sem_seg"))
    if "instances" in output:
        fields, names = output["instances"].get_fields(), object_names(classes)
        columns = {task.name: fields[task.name].tolist() for task in among(BOX_TASKS, fields)}
        rows = (fields["pred_boxes"].tensor, fields["pred_classes"], fields["scores"])
        result.size, result.masks = output["instances"].image_size, fields.get("pred_masks")
        result.instances = [
            Instance(box, names[index], score, None, {t: c[row] for t, c in columns.items()})
            for row, (box, index, score) in enumerate(zip(*(x.tolist() for x in rows), strict=True))
        ]
    return result
