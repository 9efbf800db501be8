from ..common.endoscapes import classes, dataloader
from ..common.models.tafe_release import model
from ..common.optim import optimizer
from ..common.optim import steps as lr_multiplier
from ..common.train import train

model.classes = classes
