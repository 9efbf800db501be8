"""What the data decides before training starts."""

import logging
from typing import Any

from omegaconf import DictConfig
from torch import Tensor

from ..config import plain

logger = logging.getLogger(__name__)


def fit_config_to_data(config: DictConfig, loader: Any, test_loader: Any) -> dict[str, Tensor]:
    dataset = loader.dataset
    config.model.classes = dataset.classes_for(plain(config.model)["_target_"].task)
    return {}
