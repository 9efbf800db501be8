"""Surgical scene understanding on Detectron2: TAFE for segmentation, HCT for workflow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .config import get_config
    from .predictor import Predictor

__version__ = "0.1.0"
__all__ = ["Predictor", "UserError", "get_config"]
_HOMES = {"Predictor": ".predictor", "get_config": ".config"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `surgscene --help` does not wait for torch.
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module 'surgscene' has no attribute {name!r}")
