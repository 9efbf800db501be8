"""Running a model over a labelled data set."""

import logging
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from detectron2.config import instantiate
from detectron2.evaluation import inference_on_dataset
from detectron2.utils import comm
from omegaconf import DictConfig

from ..config import plain
from ..data.clips import ClipMapper
from ..data.loader import EvaluationLoader
from ..data.mapper import FrameMapper
from ..data.proposals import ProposalFolder
from ..dataset import Dataset
from ..errors import UserError, without_secrets
from ..evaluation.evaluator import Evaluator
from ..evaluation.scoring import Scores
from ..evaluation.summary import RESAMPLES, summarise
from ..hardware import choose_device
from ..modeling.checkpoint_file import last_checkpoint
from ..modeling.inference import Inference
from ..modeling.model_file import FILE_NAME, find_model
from ..modeling.parts import describe
from ..modeling.weights import BACKBONES_ONLY, load_trained, local_file, source_header
from ..predictions import describe_run, write_predictions
from ..provenance import TrainedOn
from ..visualization.evaluation_report import write_evaluation
from .logs import logging_to
from .proposing import write_proposals
from .run_settings import saved_settings

logger = logging.getLogger(__name__)


def evaluate(model: Inference, loader: Any, evaluator: Any) -> dict[str, dict[str, float]]:
    """Detectron2-style results on the main process; empty on the others."""
    if isinstance(evaluator, Evaluator):
        evaluator.use_classes(model.model.classes)
    if proposals := getattr(getattr(loader, "mapper", None), "proposals", None):
        proposals.detector(model.model.detector_id)
        proposals.require(loader.records)
    results = inference_on_dataset(model, loader, evaluator)
    for message in evaluator.scores.notes if getattr(evaluator, "scores", None) else []:
        logger.warning(message)
    for group, metrics in results.items():
        logger.info("%s: %s", group, "  ".join(f"{k} {v:.2f}" for k, v in metrics.items()))
    return results


def evaluate_model(
    inference: Inference, dataset: Dataset, trained_on: TrainedOn, proposals: str | None = None
) -> Scores:
    """Needs only the model. One that carries a detector makes its own proposals."""
    model, evaluator = inference.model, Evaluator(dataset, inference.model.task)
    evaluator.resamples, evaluator.trained_on = RESAMPLES, trained_on
    with tempfile.TemporaryDirectory() as scratch:
        mapper: Any = FrameMapper(model.input_size)
        if model.task == "workflow":
            if model.detector and not proposals:
                proposals = scratch
                write_proposals(
                    inference, model.detector, model.detector_id, dataset, ProposalFolder(scratch)
                )
            if model.network.reads_boxes and not proposals:
                raise UserError(
                    "This model was trained on imported boxes; name their folder with --proposals."
                )
            mapper = ClipMapper(
                model.input_size, model.network.trunk.frames, model.lookahead, proposals
            )
        evaluate(inference, EvaluationLoader(dataset, mapper, model.task), evaluator)
    assert evaluator.scores
    return evaluator.scores


def evaluate_config(config: DictConfig) -> None:
    """`--eval-only`: scores `train.init_checkpoint`, or else the model in `train.output_dir`."""
    run = Path(config.train.output_dir)
    weights = _weights_to_score(run, str(config.train.init_checkpoint or ""))
    if config.dataloader.test is None:
        raise UserError("This config has no dataloader.test to evaluate on.")
    loader = instantiate(config.dataloader.test)
    evaluator = instantiate(config.dataloader.evaluator)
    model = load_trained(describe(plain(config.model)), weights)
    device = choose_device(config.train.device)
    inference = Inference(model, device, config.train.amp.enabled, in_place=True)
    evaluator.resamples, evaluator.trained_on = RESAMPLES, trained_on_of(weights)
    folder = _numbered_folder(run / "evaluation") if comm.is_main_process() else None
    with logging_to(folder):
        logger.info("Evaluating %s.", weights)
        for message in getattr(loader.dataset, "notes", []):
            logger.warning(message)
        evaluate(inference, loader, evaluator)
        if folder and (scores := getattr(evaluator, "scores", None)):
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
    described = {"model": without_secrets(source), "task": model.task, "classes": model.classes}
    videos = sorted({record["video"] for record in scores.records})
    run = describe_run([described | {"trained_on": scores.trained_on}], videos=videos)
    write_predictions(folder, run, scores.lines)
    write_evaluation(folder, scores, summary)
