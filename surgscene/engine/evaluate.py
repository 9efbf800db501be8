"""Running a model over a labelled data set."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from math import isfinite
from pathlib import Path
from typing import Any

from detectron2.config import instantiate
from detectron2.evaluation import inference_on_dataset
from detectron2.evaluation.testing import flatten_results_dict
from detectron2.utils import comm
from omegaconf import DictConfig

from ..config import plain
from ..errors import UserError, without_secrets
from ..evaluation.evaluator import Evaluator
from ..evaluation.scoring import Scores
from ..evaluation.summary import RESAMPLES, summarise
from ..io.checkpoint_file import last_checkpoint
from ..io.files import write_json
from ..io.predictions_file import describe_run, write_predictions
from ..io.provenance import TrainedOn
from ..modeling.model_file import FILE_NAME, find_model
from ..modeling.parts import describe
from ..modeling.weights.loading import BACKBONES_ONLY, load_trained, local_file, source_header
from ..runtime.devices import choose_device
from ..runtime.inference import Inference
from ..visualization.evaluation_report import write_evaluation
from .logs import logging_to
from .run_settings import saved_settings

logger = logging.getLogger(__name__)


def build_evaluators(
    config: DictConfig, model: Any, trained_on: TrainedOn, resamples: int = 0
) -> list[Any]:
    """`dataloader.evaluator` is any of Detectron2's `DatasetEvaluator`s, or a list of them."""
    built = instantiate(plain(config.dataloader.evaluator))
    evaluators = built if isinstance(built, list) else [built]
    for evaluator in evaluators:
        if isinstance(evaluator, Evaluator):
            evaluator.prepare(model.task_classes, trained_on, resamples)
    return evaluators


def evaluate(model: Inference, loader: Any, evaluators: list[Any]) -> dict[str, dict[str, float]]:
    """Detectron2-style results on the main process; empty on the others."""
    if proposals := getattr(getattr(loader, "mapper", None), "proposals", None):
        proposals.detector(model.model.detector_id)
        proposals.require(loader.records)
    results = inference_on_dataset(model, loader, evaluators)
    if scores := _scores_of(evaluators):
        for message in scores.notes:
            logger.warning(message)
    for group, metrics in results.items():
        flat = flatten_results_dict(metrics) if isinstance(metrics, Mapping) else {"": metrics}
        logger.info("%s: %s", group, "  ".join(f"{k} {v:.2f}" for k, v in flat.items()))
    return results


def _scores_of(evaluators: list[Any]) -> Scores | None:
    return next((e.scores for e in evaluators if isinstance(e, Evaluator)), None)


def evaluate_config(config: DictConfig) -> None:
    """`--eval-only`: scores `train.init_checkpoint`, or else the model in `train.output_dir`."""
    run = Path(config.train.output_dir)
    weights = _weights_to_score(run, str(config.train.init_checkpoint or ""))
    if config.dataloader.test is None:
        raise UserError("This config has no dataloader.test to evaluate on.")
    loader = instantiate(config.dataloader.test)
    model = load_trained(describe(plain(config.model)), weights)
    device = choose_device(config.train.device)
    inference = Inference(model, device, config.train.amp.enabled, in_place=True)
    evaluators = build_evaluators(config, model, trained_on_of(weights), RESAMPLES)
    folder = _numbered_folder(run / "evaluation") if comm.is_main_process() else None
    with logging_to(folder):
        logger.info("Evaluating %s.", weights)
        for message in getattr(loader.dataset, "notes", []):
            logger.warning(message)
        results = flatten_results_dict(evaluate(inference, loader, evaluators))
        if folder:
            write_json(
                folder / "results.json", {k: float(v) for k, v in results.items() if isfinite(v)}
            )
            if scores := _scores_of(evaluators):
                save_evaluation(folder, weights, model, scores, summarise(scores))
            logger.info("Wrote %s.", folder)


def _numbered_folder(parent: Path) -> Path:
    """A new one, so that neither an earlier evaluation nor one under way is overwritten."""
    numbers = count(1)
    while True:
        with suppress(FileExistsError):
            (folder := parent / str(next(numbers))).mkdir(parents=True)
            return folder


def _weights_to_score(run: Path, named: str) -> str:
    """What a run started from is still in its config, but is not what its user wants scored."""
    started_from = saved_settings(run).get("train.init_checkpoint")
    if named and not named.startswith(BACKBONES_ONLY) and named != started_from:
        return named
    if not (run / FILE_NAME).exists() and not last_checkpoint(run):
        raise UserError(
            f"There is no trained model to evaluate: {run} has no {FILE_NAME} and no checkpoint, "
            "and train.init_checkpoint names no model other than the run's start."
        )
    return str(find_model(run))


def trained_on_of(source: str) -> TrainedOn:
    """A file of format version 1 does not say, but the config of its run may."""
    if recorded := source_header(source).get("trained_on"):
        return recorded
    names = saved_settings(local_file(source).parent).get("dataloader.train.dataset.names") or []
    return {"datasets": [names] if isinstance(names, str) else names}


def save_evaluation(
    folder: Path, source: str, model: Any, scores: Scores, summary: dict[str, Any]
) -> None:
    """`source` names the model's file."""
    described = {
        "model": without_secrets(source),
        "task": model.tasks.name,
        "classes": model.classes,
    }
    videos = sorted({record["video"] for record in scores.records})
    run = describe_run([described | {"trained_on": scores.trained_on}], videos=videos)
    write_predictions(folder, run, scores.results)
    write_evaluation(folder, scores, summary)
