"""Pointing a recipe at a lab's own folder."""

from collections.abc import Sequence
from pathlib import Path

from detectron2.config import LazyCall as L
from omegaconf import DictConfig

from ..config import get_config, literal, resolve_target
from ..data.own import load_folder, read_folder
from ..data.own.splits import split_videos
from ..modeling.meta_arch.query import InstanceModel, QueryModel, SemanticModel
from ..structures.dataset import Dataset
from ..structures.tasks import FRAME_TASKS, SEMANTIC, among


def _usual_recipe(dataset: Dataset) -> str:
    if among(FRAME_TASKS, dataset.classes):
        return "own/workflow"
    objects = [item for record in dataset.records for item in record.get("annotations", [])]
    return (
        "own/detector"
        if objects and not any("segmentation" in item for item in objects)
        else "own/segmenter"
    )


def config_for_folder(
    recipe: str | None,
    overrides: Sequence[str],
    folder: Path,
    layout: str | None,
    folds: int,
    fold: int,
) -> DictConfig:
    dataset = read_folder(folder, layout)
    config = get_config(recipe or _usual_recipe(dataset), overrides)
    if issubclass(resolve_target(config.model._target_), QueryModel):
        # One network serves both kinds of mask; the labels say which is wanted.
        config.model._target_ = SemanticModel if SEMANTIC.name in dataset.classes else InstanceModel
        config.dataloader.train.task = config.model._target_.tasks.name
    config.train.split = literal(split_videos(dataset, folds, fold))

    def part(name: str) -> DictConfig:
        return L(load_folder)(
            folder=literal(str(folder.absolute())),
            videos=f"${{train.split.{name}}}",
            part=name,
            layout=layout,
        )

    config.dataloader.train.dataset = part("train")
    if config.train.split.val and config.dataloader.test:
        config.dataloader.test.dataset = part("val")
    else:
        config.dataloader.test = None
    return config
