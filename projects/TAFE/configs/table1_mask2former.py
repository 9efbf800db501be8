"""Table 1: Mask2Former."""

from ....configs.common.official import COCO_START
from ....configs.endoscapes.mask2former_r50 import (
    dataloader,
    lr_multiplier,
    model,
    optimizer,
    train,
)

train.init_checkpoint = COCO_START["mask2former"]
