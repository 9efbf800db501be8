"""A training run, from a config to a run folder."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch
from detectron2.config import LazyConfig, instantiate
from detectron2.engine import default_writers
from detectron2.engine.hooks import IterationTimer
from detectron2.utils import comm
from omegaconf import DictConfig

from ..config import plain
from ..data.own.splits import SPLIT_FILE, read_split
from ..data.proposals import ProposalFolder
from ..errors import UserError
from ..files import atomic_write, write_json
from ..hardware import choose_device, place
from ..modeling.inference import Inference
from ..modeling.model_file import FILE_NAME
from ..modeling.parts import build, describe
from ..modeling.weights import load_initial
from ..tensor_file import read_tensors
from .checkpoints import Checkpoints, last_checkpoint
from .evaluation import evaluate
from .hooks import KeepBestModel, SaveCheckpoints, WriteMetrics
from .logs import logging_to
from .preparation import prepare
from .trainer import Trainer

logger = logging.getLogger(__name__)


def train(config: DictConfig, resume: bool = False) -> None:
    options, folder = config.train, Path(config.train.output_dir)
    checkpoint = last_checkpoint(folder)
    if not resume and (checkpoint or (folder / FILE_NAME).exists()):
        raise UserError(
            f"{folder} holds an earlier run. Go on with --resume, or choose another folder."
        )
    if (
        resume
        and not checkpoint
        and (folder / FILE_NAME).exists()
        and not (folder / "config.yaml").exists()
    ):
        raise UserError(f"{folder} holds a model but no checkpoint to resume from.")
    for name, least in (("max_iter", 1), ("accumulate", 1), ("seed", 0), ("log_period", 1)):
        if not isinstance(options[name], int) or options[name] < least:
            raise UserError(f"train.{name} must be a whole number of at least {least}.")
    split = plain(options.get("split"))
    if checkpoint and split != read_split(folder):
        raise UserError(
            f"The videos or folds are not those in {folder / SPLIT_FILE}, so this run cannot go on."
        )
    if config.dataloader.test is None:
        config.dataloader.evaluator = None
    device = choose_device(options.device)
    comm.synchronize()

    with logging_to(folder):
        loader = instantiate(config.dataloader.train)
        test_loader = instantiate(config.dataloader.test)
        settings = prepare(config, loader, test_loader)
        spec = describe(plain(config.model)) | settings
        torch.manual_seed(options.seed)
        model = build(spec)
        if not options.init_checkpoint:
            logger.info("train.init_checkpoint is empty: starting from random weights.")
        elif not checkpoint or options.checkpointer.trained_only:
            load_initial(model, str(options.init_checkpoint))
        if "detector" in settings:
            model.detector.load_state_dict(
                read_tensors(ProposalFolder(options.proposals).detector_file)
            )
        trainer = build_trainer(config, place(model, device), loader)
        checkpoints = Checkpoints(
            trainer,
            spec,
            folder,
            options.checkpointer.max_to_keep,
            options.checkpointer.trained_only,
        )
        start = checkpoints.resume(checkpoint) if checkpoint else 0
        if start >= options.max_iter:
            logger.info("This run has already done %d iterations.", start)
            return
        if comm.is_main_process():
            with atomic_write(folder / "config.yaml") as partial_file:
                LazyConfig.save(config, str(partial_file))
            if split:
                write_json(folder / SPLIT_FILE, split)

        validate = None
        if test_loader is not None:
            evaluator = instantiate(config.dataloader.evaluator)
            validate = partial(_validate, trainer, spec, test_loader, evaluator)
        period = options.eval_period if validate else options.checkpointer.period
        writers = default_writers(str(folder), options.max_iter) if comm.is_main_process() else []
        trainer.register_hooks(
            [
                IterationTimer(),
                KeepBestModel(period, validate, options.best_metric, folder / FILE_NAME, spec),
                WriteMetrics(writers, options.log_period),
                SaveCheckpoints(checkpoints, options.checkpointer.period),
            ]
        )
        trainer.train(start, options.max_iter)


def build_trainer(config: DictConfig, model: Any, loader: Any) -> Trainer:
    groups = instantiate(plain(config.optimizer.params) | {"model": model})
    optimizer = instantiate(plain(config.optimizer) | {"params": groups})
    trainer = Trainer(model, loader, optimizer, instantiate(config.lr_multiplier), config.train)
    trained, total = (
        sum(p.numel() for p in ps) / 1e6 for ps in (trainer.trained, model.parameters())
    )
    logger.info(
        "Training %.1f M of %.1f M parameters on %s in %s.",
        trained,
        total,
        model.device,
        trainer.precision,
    )
    return trainer


def _validate(
    trainer: Trainer, spec: dict[str, Any], loader: Any, evaluator: Any
) -> dict[str, Any]:
    """Scores a model built as `Predictor` builds it from the file, so both give the same."""
    for buffer in trainer.model.buffers() if comm.get_world_size() > 1 else []:
        torch.distributed.broadcast(buffer, 0)  # The file gets the main process's norm statistics.
    model = build(spec)
    model.load_state_dict(trainer.weights())
    return evaluate(
        Inference(model, trainer.model.device, trainer.options.amp.enabled), loader, evaluator
    )
