"""Reading .pth and .pkl files without running code from them."""

import io
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import UserError
from .files import check_format, reading
from .migrations import FORMAT_VERSION, migrated

POINTER = "last_checkpoint"
_ARRAY_BUILDERS: list[Any] = [
    np.ndarray,
    np.dtype,
    np.empty(0).__reduce__()[0],
    np.empty(0).__reduce_ex__(5)[0],
    np.float64(0).__reduce__()[0],
]


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy":
            for builder in _ARRAY_BUILDERS:
                if builder.__name__ == name:
                    return builder
        if (module, name) in (("collections", "OrderedDict"), ("_codecs", "encode")):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it holds {module}.{name}, and only arrays are accepted")


def _load_tensors(file: Path | io.BytesIO) -> Any:
    arrays = [
        (b, f"numpy.{core}.multiarray.{b.__name__}")
        for b in _ARRAY_BUILDERS
        for core in ("core", "_core")
    ]
    number_types = [type(np.dtype(code)) for code in "?ilfd"]
    with torch.serialization.safe_globals([*_ARRAY_BUILDERS, *arrays, *number_types]):
        return torch.load(file, map_location="cpu", weights_only=True)


def loads_safely(value: object) -> bool:
    """Whether a checkpoint that held it could be read."""
    try:
        torch.save(value, buffer := io.BytesIO())
        _load_tensors(io.BytesIO(buffer.getvalue()))
    except (pickle.PickleError, TypeError, AttributeError):
        return False
    return True


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The tensors and builtins in a .pth or .pkl file."""
    with reading(path, "a checkpoint"):
        try:
            if path.suffix == ".pkl":
                with open(path, "rb") as file:
                    return dict(_ArraysOnly(file, encoding="latin1").load())
            return dict(_load_tensors(path))
        except (pickle.UnpicklingError, RuntimeError, EOFError) as error:
            refused = re.search(r"GLOBAL (\S+)", str(error))
            cause = f"it holds {refused[1]}, and only arrays are accepted" if refused else error
            raise UserError(f"{path} cannot be read as a checkpoint: {cause}") from error


def as_own_checkpoint(content: dict[str, Any], path: Path) -> dict[str, Any]:
    """What `read_checkpoint` gave for a checkpoint of ours, with its `spec` in today's format."""
    if "spec" not in content:
        raise UserError(
            f"{path} is not a surgscene checkpoint. `surgscene convert` takes the official ones "
            "of Mask2Former, MaskDINO and TAFE."
        )
    with reading(path, "a checkpoint"):
        check_format(path, content, "checkpoint", FORMAT_VERSION)
    return content | {"spec": migrated(content["spec"], content["format_version"])}


def last_checkpoint(folder: Path) -> Path | None:
    pointer = folder / POINTER
    return folder / pointer.read_text().strip() if pointer.exists() else None
