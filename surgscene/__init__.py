"""Surgical scene understanding on Detectron2: TAFE for segmentation, HCT for workflow."""

from typing import TYPE_CHECKING, Any

from .errors import UserError

if TYPE_CHECKING:
    from .predictor import Predictor

__version__ = "0.1.0"
__all__ = ["Predictor", "UserError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `surgscene --help` does not wait for torch.
    if name == "Predictor":
        from .predictor import Predictor

        return Predictor
    raise AttributeError(f"module 'surgscene' has no attribute {name!r}")
