"""What happens between training steps."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from detectron2.engine import HookBase, PeriodicWriter
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm

from ..errors import Interrupted, UserError, suggest
from ..io.signals import StopRequest
from ..modeling.model_file import model_header, save_model
from ..structures.tasks import TASKS
from .checkpoints import Checkpoints

logger = logging.getLogger(__name__)


def _due(trainer: Any, period: int) -> bool:
    done = trainer.iter + 1
    return done == trainer.max_iter or (period > 0 and done % period == 0)


Rating = dict[str, Any]  # A `metric`, its `score`, and a digest of the `labels` behind it.


@dataclass
class Validation:
    run: Callable[[], dict[str, Any]]
    metric: str | None
    labels: str | None

    def rate(self, results: dict[str, float]) -> Rating:
        if self.metric and self.metric not in results:
            raise UserError(
                f"train.best_metric is {self.metric!r}. {suggest(self.metric, results)}"
            )
        # Each task's own metric, or with another evaluator the first of all.
        firsts = (next((h for h in task.headlines if h in results), "") for task in TASKS.values())
        names = [self.metric] if self.metric else list(filter(None, firsts)) or list(results)[:1]
        score = float(sum(results[name] for name in names) / len(names))
        return {"metric": " + ".join(names), "score": score, "labels": self.labels}


def _beats(first: Rating | None, second: Rating | None) -> bool:
    """Scores by another metric or on other labels do not compare."""
    if not first or not second or first["metric"] != second["metric"]:
        return False
    same_labels = "labels" not in first or first["labels"] == second.get("labels")
    return same_labels and first["score"] > second["score"]


class KeepBestModel(HookBase):
    """Validates, and writes the model file when it is the best so far; with no validation, always.

    The score to beat is in the file's header, so it survives a resume. `notes` are a checkpoint's.
    """

    def __init__(
        self,
        period: int,
        validation: Validation | None,
        path: Path,
        notes: dict[str, Any],
        is_fine_tune: bool,
    ) -> None:
        self.period, self.validation, self.path = period, validation, path
        self.notes, self.is_fine_tune = notes, is_fine_tune
        self.start: Rating | None = None  # Of the model that a fine-tune began with.

    def state_dict(self) -> dict[str, Any]:
        return {"start": self.start}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start = state["start"]

    def before_train(self) -> None:
        # Only an evaluator's results tell which metrics there are, so a named one is tried now.
        if self.validation and (self.is_fine_tune or self.validation.metric):
            logger.info("Validating before the first step.")
            rating = self._validate()[1]
            self.start = rating if self.is_fine_tune else self.start
            comm.synchronize()

    def after_step(self) -> None:
        if not _due(self.trainer, self.period):
            return
        results, rating = self._validate()
        if comm.is_main_process():
            self.trainer.storage.put_scalars(**results, smoothing_hint=False)
            best = self._keep(rating)
            if best and self.start and _beats(self.start, best) and _due(self.trainer, 0):
                logger.warning(
                    "Training made the model worse: its %s was %.2f at the start, and %.2f at best "
                    "since. Keep using the model that it started from, or try more labels, more "
                    "steps or a lower optimizer.lr.",
                    *(best["metric"], self.start["score"], best["score"]),
                )
        comm.synchronize()

    def _validate(self) -> tuple[dict[str, float], Rating | None]:
        """Only the main process gets results."""
        results = flatten_results_dict(self.validation.run()) if self.validation else {}
        return results, self.validation.rate(results) if self.validation and results else None

    def _keep(self, rating: Rating | None) -> Rating | None:
        """Gives the rating of the model that is then in the file."""
        best = model_header(self.path).get("validation") if self.path.exists() else None
        if best and _beats(best, rating):
            logger.info("Kept the earlier model: its %s is %.2f.", best["metric"], best["score"])
            return best
        save_model(
            self.path,
            self.notes["spec"],
            self.trainer.weights(),
            iteration=self.trainer.iter + 1,
            validation=rating,
            start_validation=self.start,
            trained_on=self.notes["trained_on"],
        )
        logger.info("Wrote %s.", self.path)
        return rating


class WriteMetrics(PeriodicWriter):
    """Makes its writers when training begins, so that a refused run leaves no files."""

    def __init__(self, make_writers: Callable[[], list[Any]], period: int) -> None:
        super().__init__([], period)
        self.make_writers = make_writers

    def before_train(self) -> None:
        self._writers = self.make_writers() if comm.is_main_process() else []

    def after_train(self) -> None:
        # Writing one iteration twice, as the parent does after a failure, can divide by zero.
        for writer in self._writers:
            writer.close()


class SaveCheckpoints(HookBase):
    """Saves periodically, at the end, and on SIGTERM or Ctrl-C, after which it stops the run."""

    def __init__(self, checkpoints: Checkpoints, period: int) -> None:
        self.checkpoints, self.period = checkpoints, period
        self.stop = StopRequest()

    def before_train(self) -> None:
        self.stop.__enter__()

    def after_step(self) -> None:
        received = max(comm.all_gather(self.stop.signal))  # All processes stop at the same step.
        if comm.is_main_process() and (received or _due(self.trainer, self.period)):
            self.checkpoints.save()
        if received:
            comm.synchronize()
            raise Interrupted(
                f"Saved after iteration {self.trainer.iter + 1}. Go on with --resume.", received
            )

    def after_train(self) -> None:
        self.stop.close()
