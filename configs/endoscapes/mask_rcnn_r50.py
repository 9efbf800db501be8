from ..common.endoscapes import classes, dataloader
from ..common.models.mask_rcnn import model
from ..common.optim import optimizer
from ..common.optim import steps as lr_multiplier
from ..common.train import train

model.classes = classes
train.clip_norm = 1.0
train.ddp.find_unused_parameters = True  # A batch with no object skips the mask head.
