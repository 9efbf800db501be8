"""Table 1: MaskDINO."""

from ....configs.common.official import COCO_START
from ....configs.endoscapes.maskdino_r50 import dataloader, lr_multiplier, model, optimizer, train

train.init_checkpoint = COCO_START["maskdino"]
