"""Scoring a model on a data set, with no config."""

import tempfile
from typing import Any

from ..data.clips import ClipMapper
from ..data.loader import EvaluationLoader
from ..data.mapper import FrameMapper
from ..data.proposals import ProposalFolder
from ..engine.evaluate import evaluate
from ..errors import UserError
from ..evaluation.evaluator import Evaluator
from ..evaluation.scoring import Scores
from ..evaluation.summary import RESAMPLES
from ..io.provenance import TrainedOn
from ..runtime.inference import Inference
from ..structures.dataset import Dataset
from .propose import write_proposals


def evaluate_model(
    inference: Inference, dataset: Dataset, trained_on: TrainedOn, proposals: str | None = None
) -> Scores:
    """A model that carries a detector makes its own proposals."""
    model, evaluator = inference.model, Evaluator(dataset, inference.model.tasks.name)
    evaluator.prepare(model.task_classes, trained_on, RESAMPLES)
    with tempfile.TemporaryDirectory() as scratch:
        mapper: Any = FrameMapper(model.input_size)
        if model.reads_clips:
            if model.detector and not proposals:
                proposals, folder = scratch, ProposalFolder(scratch)
                write_proposals(inference, model.detector, model.detector_id, dataset, folder)
            if model.network.reads_boxes and not proposals:
                raise UserError(
                    "This model was trained on imported boxes; name their folder with --proposals."
                )
            frames = model.network.trunk.frames
            mapper = ClipMapper(model.input_size, frames, model.lookahead, proposals)
        evaluate(inference, EvaluationLoader(dataset, mapper, model.tasks.name), [evaluator])
    assert evaluator.scores
    return evaluator.scores
