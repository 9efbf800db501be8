"""What the data decides, and what it must pass, before training starts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from omegaconf import DictConfig

from ..config import literal, plain
from ..data.checks import Findings, check
from ..data.proposals import ProposalFolder
from ..errors import UserError, abridge, suggest
from ..io.files import file_digest
from ..io.provenance import TrainedOn, label_digest
from ..io.tensor_file import fingerprint, read_tensors
from ..modeling.model_file import model_header
from ..structures.dataset import Dataset
from ..structures.tasks import BOX_TASKS, INSTANCES, WORKFLOW, Classes, among

logger = logging.getLogger(__name__)

_DECODED_FRAMES = 1000  # Per split. `surgscene check` decodes them all.


@dataclass
class Prepared:
    settings: dict[str, Any] = field(default_factory=dict)  # To add to the model's description.
    labels: dict[str, str] = field(default_factory=dict)  # Each split's `label_digest`.
    trained_on: TrainedOn = field(default_factory=lambda: TrainedOn())


def prepare(config: DictConfig, loader: Any, test_loader: Any) -> Prepared:
    """Fits `config.model` to the data, and checks the data."""
    loaders = {"train": loader, "validation": test_loader}
    splits = {
        name: x.dataset
        for name, x in loaders.items()
        if isinstance(getattr(x, "dataset", None), Dataset)
    }
    if "train" not in splits:  # A loader of the user's own making.
        return Prepared()
    tasks = plain(config.model)["_target_"].tasks
    classes = splits["train"].classes_for(tasks)
    if config.train.get("tasks"):
        classes = only_tasks(classes, config.train.tasks, splits["train"].name)
    config.model.classes = literal(tasks.for_model(classes))
    logger.info("Classes: %s", tasks.for_model(classes))
    if "validation" in splits:
        splits["validation"].with_classes(classes)
    else:
        logger.info("There is no validation split, so model.safetensors will be the last model.")
    if config.train.get("balance_classes"):
        config.model.criterion.class_weights = class_weights(splits["train"], classes)
    settings = _prepare_boxes(config, splits) if among(BOX_TASKS, classes) else {}
    if INSTANCES.name in classes:
        _check_objects(config.model.get("network", {}), splits["train"])
    elif getattr(getattr(loader.mapper, "pasting", None), "donors", None):
        raise UserError("Pasting works on instances. Set dataloader.train.mapper.pasting=null.")
    sampled = _check(splits, config.train.allow_leaks).sampled["train"]
    return Prepared(
        settings,
        {name: label_digest(dataset, tasks) for name, dataset in splits.items()},
        TrainedOn(
            datasets=sorted({r["dataset"] for r in splits["train"].records if "dataset" in r}),
            frames=[file_digest(path) for path in sampled],
        ),
    )


def only_tasks(classes: Classes, tasks: Sequence[str], owner: str) -> Classes:
    if unknown := [name for name in tasks if name not in classes]:
        raise UserError(f"{owner} has no task {unknown[0]!r}. {suggest(unknown[0], classes)}")
    return {name: names for name, names in classes.items() if name in tasks}


def _check_objects(network: Any, dataset: Dataset) -> None:
    """Says now what would otherwise stop the run hours later, or train no mask at all."""
    records = dataset.labelled_for([INSTANCES])
    objects = [item for record in records for item in record["annotations"]]
    if (
        network.get("mask_stride", 1)
        and objects
        and not any("segmentation" in item for item in objects)
    ):
        raise UserError(
            f"{dataset.name} has boxes but no masks. Train a detector, such as own/detector."
        )
    fullest = max(records, key=lambda record: len(record["annotations"]))
    if len(fullest["annotations"]) > network.get("decoder", {}).get("queries", len(objects)):
        raise UserError(
            f"{fullest['file_name']} has {len(fullest['annotations'])} objects, more than the "
            "model has queries. Raise model.network.decoder.queries."
        )


def _check(splits: dict[str, Dataset], allow_leaks: bool) -> Findings:
    findings = check(splits, _DECODED_FRAMES)
    notes = dict.fromkeys(note for dataset in splits.values() for note in dataset.notes)
    for message in [*notes, *findings.warnings, *findings.leaks * allow_leaks]:
        logger.warning(message)
    if findings.errors:
        raise UserError(
            f"The data has faults ({len(findings.errors)}): {abridge(findings.errors, 3)}"
        )
    if findings.leaks and not allow_leaks:
        raise UserError(
            f"{' '.join(findings.leaks)} Validation would flatter the model. If this is meant, "
            "set train.allow_leaks=true."
        )
    return findings


def _prepare_boxes(config: DictConfig, splits: dict[str, Dataset]) -> dict[str, Any]:
    if not config.train.get("proposals"):
        raise UserError(
            "Instruments and actions need a detector's boxes. Write them with `surgscene propose` "
            "and set train.proposals=FOLDER, or leave those tasks out with train.tasks=[phase]."
        )
    folder = ProposalFolder(config.train.proposals)
    for dataset in splits.values():
        folder.require(dataset.labelled_for(WORKFLOW))
    some_frame = next(iter(folder.read(splits["train"].videos()[0]).values()))
    config.model.network.feature_width = some_frame["features"].shape[1]
    if not folder.detector_file.exists():  # Imported features come with no detector.
        return {"detector_id": folder.detector()}
    return {
        "detector_id": folder.detector(fingerprint(read_tensors(folder.detector_file))),
        "detector": model_header(folder.detector_file)["model"],
    }


def class_weights(dataset: Dataset, classes: Classes) -> dict[str, list[float]]:
    """Inverse square roots of the training counts, which average 1 over the labels."""
    counts = {task: n.clip(min=1) for task, n in dataset.label_counts().items() if task in classes}
    return {task: (n**-0.5 * n.sum() / np.sqrt(n).sum()).tolist() for task, n in counts.items()}
