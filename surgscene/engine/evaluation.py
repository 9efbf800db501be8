"""Running a model over a labelled data set."""

import logging
from typing import Any

from detectron2.evaluation import inference_on_dataset

from ..errors import UserError
from ..modeling.inference import Inference

logger = logging.getLogger(__name__)


def evaluate(model: Inference, loader: Any, evaluator: Any) -> dict[str, dict[str, float]]:
    """Detectron2-style results on the main process; empty on the others."""
    classes = model.model.classes
    labelled = getattr(evaluator, "classes", classes)
    if isinstance(classes, dict):
        labelled = {task: labelled.get(task, names) for task, names in classes.items()}
    if labelled != classes:
        raise UserError(f"The model has the classes {classes}, but the data set has {labelled}.")
    results = inference_on_dataset(model, loader, evaluator)
    for group, metrics in results.items():
        logger.info("%s: %s", group, "  ".join(f"{k} {v:.2f}" for k, v in metrics.items()))
    return results
