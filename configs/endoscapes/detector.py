"""The DINO-style detector on BBox201."""

from ..common.endoscapes import classes, dataloader
from ..common.models.dino import model
from ..common.optim import optimizer
from ..common.optim import steps as lr_multiplier
from ..common.train import train

model.classes = classes
dataloader.train.dataset.names = "endoscapes_bbox_train"
dataloader.test.dataset.names = "endoscapes_bbox_val"
train.clip_norm = 0.1  # DINO's.
