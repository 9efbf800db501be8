"""The built-in data sets by name. Each module beside this one reads one native layout."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...dataset import Dataset
from ...errors import UserError, suggest
from ...names import class_key
from . import (
    cholecseg8k,
    cholect50,
    endoscapes,
    endovis2018,
    generated,
    grasp,
    phase_videos,
    psi_ava,
)
from .layout import datasets_root

Reader = Callable[[Path], Dataset]

READERS: dict[str, Reader] = {
    name: partial(module.read, name=name, **options)
    for module in (
        cholecseg8k,
        cholect50,
        endoscapes,
        endovis2018,
        generated,
        grasp,
        phase_videos,
        psi_ava,
    )
    for name, options in module.SPLITS.items()
}


def load_dataset(names: str | Sequence[str]) -> Dataset:
    """One data set, or several with the same classes, from under `DETECTRON2_DATASETS`."""
    first, *others = (_load(name) for name in ([names] if isinstance(names, str) else names))
    for other in others:
        if _class_sets(other) != _class_sets(first):
            raise UserError(f"{first.name} and {other.name} have different classes.")
        for kind, classes in first.classes.items():
            other = other.with_classes(kind, classes)
        first = replace(
            first,
            name=f"{first.name}+{other.name}",
            records=first.records + other.records,
            notes=first.notes + other.notes,
        )
    return first


def _class_sets(dataset: Dataset) -> dict[str, set[str]]:
    return {kind: set(map(class_key, names)) for kind, names in dataset.classes.items()}


def _load(name: str) -> Dataset:
    if name in READERS:
        dataset = READERS[name](datasets_root())
    else:
        from ..catalog import from_catalog, registered_names  # Slow to import, and seldom needed.

        if name not in registered_names():
            raise UserError(f"There is no data set {name!r}. {suggest(name, registered_names())}")
        dataset = from_catalog(name)
    for record in dataset.records:
        record["dataset"] = name
    return dataset
