"""Running a model over a labelled data set."""

import logging
import tempfile
from itertools import count
from pathlib import Path
from typing import Any

import yaml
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
from ..errors import UserError
from ..evaluation.evaluator import Evaluator
from ..evaluation.scoring import Scores
from ..evaluation.summary import RESAMPLES, summarise
from ..hardware import choose_device
from ..modeling.inference import Inference
from ..modeling.model_file import FILE_NAME
from ..modeling.parts import describe
from ..modeling.weights import load_trained
from ..predictions import describe_run, write_predictions
from ..visualization.evaluation_report import write_evaluation
from .logs import logging_to
from .proposing import write_proposals

logger = logging.getLogger(__name__)


def evaluate(model: Inference, loader: Any, evaluator: Any) -> dict[str, dict[str, float]]:
    """Detectron2-style results on the main process; empty on the others."""
    if isinstance(evaluator, Evaluator):
        evaluator.use_classes(model.model.classes)
    if proposals := getattr(getattr(loader, "mapper", None), "proposals", None):
        proposals.detector(model.model.detector_id)
        proposals.require(loader.records)
    results = inference_on_dataset(model, loader, evaluator)
    for group, metrics in results.items():
        logger.info("%s: %s", group, "  ".join(f"{k} {v:.2f}" for k, v in metrics.items()))
    return results


def evaluate_model(inference: Inference, dataset: Dataset, proposals: str | None = None) -> Scores:
    """Needs only the model. One that carries a detector makes its own proposals."""
    model, evaluator = inference.model, Evaluator(dataset, inference.model.task)
    evaluator.resamples = RESAMPLES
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
    inference = Inference(model, choose_device(config.train.device), config.train.amp.enabled)
    evaluator.resamples = RESAMPLES
    # A folder of its own, so that neither the run nor an earlier evaluation is overwritten.
    folder = next(path for n in count(1) if not (path := run / "evaluation" / str(n)).exists())
    comm.synchronize()
    with logging_to(folder):
        logger.info("Evaluating %s.", weights)
        evaluate(inference, loader, evaluator)
        if scores := getattr(evaluator, "scores", None):
            save_evaluation(folder, weights, model, scores, summarise(scores))
            logger.info("Wrote %s.", folder)


def _weights_to_score(run: Path, named: str) -> str:
    """What a run started from is still in its config, but is not what its user wants scored."""
    own = run / FILE_NAME
    is_model = named and not named.startswith(("timm://", "torchvision://"))
    if own.exists() and (not is_model or _started_from(run) == named):
        return str(own)
    if not is_model:
        raise UserError(
            f"There is no trained model to evaluate: {run} has no {FILE_NAME}, and "
            "train.init_checkpoint names none."
        )
    return named


def _started_from(run: Path) -> str | None:
    saved = run / "config.yaml"
    if not saved.exists():
        return None
    try:  # Only as text: loading a config can run code.
        return yaml.load(saved.read_bytes(), yaml.BaseLoader)["train"]["init_checkpoint"]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UserError(f"{saved} cannot be read as a run's config: {error}") from error


def save_evaluation(
    folder: Path, source: str, model: Any, scores: Scores, summary: dict[str, Any]
) -> None:
    described = {"model": source, "task": model.task, "classes": model.classes}
    videos = sorted({record["video"] for record in scores.records})
    write_predictions(folder, describe_run([described], videos=videos), scores.lines)
    write_evaluation(folder, scores, summary)
