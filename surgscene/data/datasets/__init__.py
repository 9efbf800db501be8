"""The built-in data sets by name. Each module beside this one reads one native layout."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ...dataset import Dataset
from ...errors import UserError, suggest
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
        if other.classes != first.classes:
            raise UserError(f"{first.name} and {other.name} have different classes.")
        first = replace(
            first, name=f"{first.name}+{other.name}", records=first.records + other.records
        )
    return first


def _load(name: str) -> Dataset:
    if name in READERS:
        return READERS[name](datasets_root())
    from ..catalog import from_catalog, registered_names  # Slow to import, and seldom needed.

    if name not in registered_names():
        raise UserError(f"There is no data set {name!r}. {suggest(name, registered_names())}")
    return from_catalog(name)
