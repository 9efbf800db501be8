"""The metrics behind Detectron2's evaluator interface."""

from itertools import chain
from typing import Any

from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from ..io.predictions_file import portable
from ..io.provenance import TrainedOn
from ..structures.dataset import Dataset
from ..structures.instances import from_detectron2
from ..structures.result import FrameResult
from ..structures.tasks import OBJECTS, Classes, task_group
from .pairing import result_for
from .scoring import Scores, for_model, score
from .summary import flat_results


class Evaluator(DatasetEvaluator):
    """For a model of `task` whose classes are the data set's, unless `prepare` says more.

    After `evaluate`, the main process has the full result in `scores`.
    """

    def __init__(self, dataset: Dataset, task: str = OBJECTS.name) -> None:
        self.dataset, self.tasks = dataset, task_group(task)
        self.prepare(dataset.classes_for(self.tasks), {})
        self.reset()

    def prepare(self, classes: Classes, trained_on: TrainedOn, resamples: int = 0) -> None:
        """For a model that may order its classes differently, or have more."""
        self.labels, self.classes = for_model(self.dataset, classes), classes
        self.trained_on, self.resamples = trained_on, resamples

    def reset(self) -> None:
        self.results: list[FrameResult] = []
        self.scores: Scores | None = None

    def process(self, inputs: list[dict[str, Any]], outputs: list[dict[str, Any]]) -> None:
        for item, output in zip(inputs, outputs, strict=True):
            self.results.append(result_for(item, portable(from_detectron2(output, self.classes))))

    def evaluate(self) -> dict[str, dict[str, float]]:
        results = list(chain(*comm.gather(self.results)))
        if not comm.is_main_process():
            return {}
        self.scores = score(self.labels, results, self.tasks, self.resamples, self.trained_on)
        return flat_results(self.scores)
