"""The metrics behind Detectron2's evaluator interface."""

from itertools import chain
from os.path import basename
from typing import Any

from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from ..dataset import Dataset
from ..predictions import Line, to_line
from ..provenance import TrainedOn
from .scoring import Scores, for_model, score
from .summary import flat_results


class Evaluator(DatasetEvaluator):
    """For a model of `task` whose classes are the data set's, unless `use_classes` says more.

    After `evaluate`, the main process has the full result in `scores`.
    """

    def __init__(self, dataset: Dataset, task: str = "instances") -> None:
        self.dataset, self.task = dataset, task
        self.classes = dataset.classes_for(task)
        self.resamples = 0
        self.trained_on: TrainedOn = {}
        self.reset()

    def use_classes(self, classes: Any) -> None:
        """For a model that orders its classes differently, or has more."""
        self.dataset, self.classes = for_model(self.dataset, self.task, classes), classes

    def reset(self) -> None:
        self.lines: list[Line] = []
        self.scores: Scores | None = None

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for item, output in zip(inputs, outputs, strict=True):
            identity = {key: item[key] for key in ("video", "frame", "image_id", "height", "width")}
            self.lines.append(
                identity | {"file": basename(item["file_name"])} | to_line(output, self.classes)
            )

    def evaluate(self) -> dict[str, dict[str, float]]:
        lines = list(chain(*comm.gather(self.lines)))
        if not comm.is_main_process():
            return {}
        self.scores = score(self.dataset, lines, self.task, self.resamples, self.trained_on)
        return flat_results(self.scores)
