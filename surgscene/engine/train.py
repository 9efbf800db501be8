"""A training run, from a config to a run folder."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

import torch
from detectron2.config import instantiate
from detectron2.engine import HookBase, default_writers
from detectron2.engine.hooks import IterationTimer
from detectron2.utils import comm
from omegaconf import DictConfig

from ..config import config_as_data, plain, resolve_target
from ..data.own.splits import SPLIT_FILE, read_split
from ..data.proposals import ProposalFolder
from ..errors import UserError
from ..io.checkpoint_file import last_checkpoint
from ..io.config_file import CONFIG_FILE, write_config
from ..io.files import write_json
from ..io.provenance import joined
from ..io.tensor_file import read_tensors
from ..modeling.meta_arch.base import Model
from ..modeling.model_file import FILE_NAME, restored
from ..modeling.parts import build, describe, resolved
from ..modeling.weights.loading import fitted_to, source_header
from ..modeling.weights.warm_start import load_initial
from ..ops.randomness import seeded
from ..runtime.devices import choose_device, place
from ..runtime.inference import Inference
from .checkpoints import Checkpoints
from .evaluate import build_evaluators, evaluate
from .hooks import KeepBestModel, SaveCheckpoints, Validation, WriteMetrics
from .launch import locked_by_main_process
from .logs import logging_to
from .preparation import prepare
from .resuming import name_optimizer_state, open_for_resume
from .run_settings import settings_of
from .trainer import Trainer

logger = logging.getLogger(__name__)


def train(config: DictConfig, resume: bool = False, allow_changes: bool = False) -> None:
    options, folder = config.train, Path(config.train.output_dir)
    for name, least in (("max_iter", 1), ("accumulate", 1), ("seed", 0), ("log_period", 1)):
        if not isinstance(options[name], int) or options[name] < least:
            raise UserError(f"train.{name} must be a whole number of at least {least}.")
    kind = resolve_target(config.model._target_)
    if not (isinstance(kind, type) and issubclass(kind, Model)):
        raise UserError(
            f"The config's model is {kind.__name__}. Its parts can be anything, but it must itself "
            "be a subclass of surgscene.modeling.meta_arch.base.Model."
        )
    if config.dataloader.test is None:
        config.dataloader.evaluator = None
    device = choose_device(options.device, training=True)
    with locked_by_main_process(folder):
        checkpoint = _checkpoint_to_resume(folder, resume, plain(options.get("split")))
        comm.synchronize()
        with logging_to(folder), seeded(options.seed, device):
            trainer, start = _set_up(config, device, checkpoint, allow_changes)
            if start >= options.max_iter:
                logger.info("This run has already done %d iterations.", start)
                return
            if comm.is_main_process():
                _record(config, folder)
            trainer.train(start, options.max_iter)


def _checkpoint_to_resume(folder: Path, resume: bool, split: Any) -> Path | None:
    checkpoint, has_model = last_checkpoint(folder), (folder / FILE_NAME).exists()
    if not resume and (checkpoint or has_model):
        raise UserError(
            f"{folder} holds an earlier run. Go on with --resume, or choose another folder."
        )
    if has_model and not checkpoint and not (folder / CONFIG_FILE).exists():
        raise UserError(f"{folder} holds a model but no checkpoint to resume from.")
    if checkpoint and split != read_split(folder):
        raise UserError(
            f"The videos or folds are not those in {folder / SPLIT_FILE}, so this run cannot go on."
        )
    return checkpoint


def _record(config: DictConfig, folder: Path) -> None:
    write_config(folder / CONFIG_FILE, config_as_data(config))
    if config.train.get("split"):
        write_json(folder / SPLIT_FILE, plain(config.train.split))


def _set_up(
    config: DictConfig, device: torch.device, checkpoint: Path | None, allow_changes: bool
) -> tuple[Trainer, int]:
    """The trainer with its hooks, and the iteration at which it starts."""
    options, folder = config.train, Path(config.train.output_dir)
    loader, test_loader = instantiate(config.dataloader.train), instantiate(config.dataloader.test)
    prepared = prepare(config, loader, test_loader)
    spec = describe(plain(config.model)) | prepared.settings
    settings, source = settings_of(config, prepared.labels), str(options.init_checkpoint or "")
    if checkpoint:
        earlier = open_for_resume(checkpoint, spec, settings, allow_changes)
        spec, source = earlier["spec"], source if earlier["frozen_fingerprint"] else ""
    else:
        earlier = source_header(source) if source else {}
        spec = fitted_to(spec, earlier)
    spec = resolved(spec)
    trained_on = joined(earlier.get("trained_on", {}), prepared.trained_on)

    model = build(spec)
    is_fine_tune = bool(source) and load_initial(model, source) and not checkpoint
    if not source and not checkpoint:
        logger.info("train.init_checkpoint is empty: starting from random weights.")
    if "detector" in prepared.settings:
        model.detector.load_state_dict(
            read_tensors(ProposalFolder(options.proposals).detector_file)
        )
    trainer = build_trainer(config, place(model, device), loader)

    validation = None
    if test_loader is not None:
        evaluators = build_evaluators(config, model, trained_on)
        validation = Validation(
            partial(_validate, trainer, spec, test_loader, evaluators),
            options.best_metric,
            prepared.labels.get("validation"),
        )
    notes = {"spec": spec, "settings": settings, "trained_on": trained_on}
    saving = options.checkpointer
    checkpoints = Checkpoints(trainer, notes, folder, saving.max_to_keep, saving.trained_only)
    period = options.eval_period if validation else saving.period
    trainer.register_hooks(
        [
            IterationTimer(),
            KeepBestModel(period, validation, folder / FILE_NAME, notes, is_fine_tune),
            *_users_hooks(options.hooks),
            WriteMetrics(
                partial(default_writers, str(folder), options.max_iter), options.log_period
            ),
            SaveCheckpoints(checkpoints, saving.period),
        ]
    )
    if not checkpoint:
        return trainer, 0
    name_optimizer_state(earlier, model, checkpoints.trained_names)
    return trainer, checkpoints.restore(earlier, checkpoint)


def _users_hooks(configured: Any) -> list[HookBase]:
    hooks = instantiate(plain(configured) or [])
    if not isinstance(hooks, list) or not all(isinstance(hook, HookBase) for hook in hooks):
        raise UserError(
            "train.hooks must be a list of Detectron2's HookBase, such as [L(MyHook)()]."
        )
    return hooks


def build_trainer(config: DictConfig, model: Any, loader: Any) -> Trainer:
    groups = instantiate(plain(config.optimizer.params) | {"model": model})
    optimizer = instantiate(plain(config.optimizer) | {"params": groups})
    arguments = (model, loader, optimizer, instantiate(config.lr_multiplier), config.train)
    chosen = plain(config.train.trainer) or {"_target_": Trainer}
    trainer = instantiate(chosen | {"_target_": partial(chosen["_target_"], *arguments)})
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
    trainer: Trainer, spec: dict[str, Any], loader: Any, evaluators: list[Any]
) -> dict[str, Any]:
    """Scores a model built as `Predictor` builds it from the file, so both give the same."""
    for buffer in trainer.model.buffers() if comm.get_world_size() > 1 else []:
        torch.distributed.broadcast(buffer, 0)  # The file gets the main process's norm statistics.
    model = restored(spec, trainer.weights(), "the trainer")
    inference = Inference(model, trainer.model.device, trainer.options.amp.enabled, in_place=True)
    return evaluate(inference, loader, evaluators)
