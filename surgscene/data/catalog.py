"""Data sets by name: the public ones, and those that a user has registered with Detectron2."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import UserError, suggest
from ..structures.dataset import Dataset
from ..structures.names import class_key
from .public import READERS
from .records import datasets_root


def load_dataset(names: str | Sequence[str]) -> Dataset:
    """One data set, or several with the same classes, from under `DETECTRON2_DATASETS`."""
    first, *others = (_load(name) for name in ([names] if isinstance(names, str) else names))
    for other in others:
        if _class_sets(other) != _class_sets(first):
            raise UserError(f"{first.name} and {other.name} have different classes.")
        other = other.with_classes(first.classes)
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
        from .registered import from_catalog, registered_names  # Slow to import, and seldom needed.

        if name not in registered_names():
            raise UserError(f"There is no data set {name!r}. {suggest(name, registered_names())}")
        dataset = from_catalog(name)
    for record in dataset.records:
        record["dataset"] = name
    return dataset
