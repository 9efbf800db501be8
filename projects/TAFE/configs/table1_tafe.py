"""Table 1: TAFE, as its authors' code has it."""

from ....configs.common.official import COCO_START
from ....configs.endoscapes.tafe_r50_release import (
    dataloader,
    lr_multiplier,
    model,
    optimizer,
    train,
)

train.init_checkpoint = COCO_START["maskdino"]
