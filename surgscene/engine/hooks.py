"""What happens between training steps."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from detectron2.engine import HookBase, PeriodicWriter
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm

from ..errors import Interrupted, UserError, suggest
from ..modeling.model_file import model_header, save_model
from ..signals import StopRequest
from .checkpoints import Checkpoints

logger = logging.getLogger(__name__)


def _due(trainer: Any, period: int) -> bool:
    done = trainer.iter + 1
    return done == trainer.max_iter or (period > 0 and done % period == 0)


class KeepBestModel(HookBase):
    """Validates, and writes the model file when it is the best so far; with no `validate`, always.

    The score to beat is in the file's header, so it survives a resume.
    """

    def __init__(
        self,
        period: int,
        validate: Callable[[], dict[str, Any]] | None,
        metric: str | None,
        path: Path,
        spec: dict[str, Any],
    ) -> None:
        self.period, self.validate, self.metric = period, validate, metric
        self.path, self.spec = path, spec

    def after_step(self) -> None:
        if not _due(self.trainer, self.period):
            return
        results = flatten_results_dict(self.validate()) if self.validate else {}
        if comm.is_main_process():
            self.trainer.storage.put_scalars(**results, smoothing_hint=False)
            self._keep(self._rate(results) if results else None)
        comm.synchronize()

    def _rate(self, results: dict[str, float]) -> dict[str, Any]:
        if self.metric and self.metric not in results:
            raise UserError(
                f"train.best_metric is {self.metric!r}. {suggest(self.metric, results)}"
            )
        usual: list[str] = [
            name for name in ("segm/AP", "bbox/AP", "sem_seg/mIoU_challenge") if name in results
        ]
        names = (
            [self.metric]
            if self.metric
            else usual[:1] or [n for n in results if n.endswith("/mAP")]
        )
        score = sum(results[name] for name in names) / max(1, len(names))
        return {"metric": " + ".join(names), "score": score}

    def _keep(self, rating: dict[str, Any] | None) -> None:
        best = model_header(self.path).get("validation") if self.path.exists() else None
        if (
            rating
            and best
            and best["metric"] == rating["metric"]
            and best["score"] > rating["score"]
        ):
            logger.info("Kept the earlier model: its %s is %.2f.", best["metric"], best["score"])
            return
        save_model(
            self.path,
            self.spec,
            self.trainer.weights(),
            iteration=self.trainer.iter + 1,
            validation=rating,
        )
        logger.info("Wrote %s.", self.path)


class WriteMetrics(PeriodicWriter):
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
        self.stop.__exit__()
