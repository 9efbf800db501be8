"""Labels drawn over a sample of their frames."""

from contextlib import suppress
from os.path import basename
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..io.files import atomic_write
from ..io.images import read_frame
from ..structures.dataset import Dataset
from .overlay import draw_overlay, tile, truth_of

_FRAMES = 24


def write_contact_sheet(path: Path, dataset: Dataset) -> bool:
    """False if no frame of the sample could be read."""
    pictures = []
    for index in np.unique(np.linspace(0, len(dataset.records) - 1, _FRAMES).astype(int)):
        record = dataset.records[index]
        with suppress(UserError):  # The checks report it.
            picture = draw_overlay(
                read_frame(record), truth_of(record, dataset.classes), dataset.classes
            )
            pictures.append((picture, f"{record['video']}: {basename(record['file_name'])}"))
    if pictures:
        with atomic_write(path) as partial:
            tile(pictures, columns=4).save(partial, "JPEG", quality=88)
    return bool(pictures)
