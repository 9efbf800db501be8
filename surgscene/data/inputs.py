"""The step from a frame to a model's input that validation and prediction share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..io.images import resize_frame


def frame_input(frame: np.ndarray, size: Sequence[int]) -> dict[str, Any]:
    """A model's input for a uint8 RGB frame [H, W, 3]."""
    image = torch.from_numpy(resize_frame(frame, size)).permute(2, 0, 1)
    return {"image": image, "height": frame.shape[0], "width": frame.shape[1]}
