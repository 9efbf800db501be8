"""The readers of public data sets. Each module beside this one reads one native layout."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ...structures.dataset import Dataset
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
