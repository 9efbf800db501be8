"""Table 1: Cascade Mask R-CNN."""

from ....configs.endoscapes.cascade_mask_rcnn_r50 import (
    dataloader,
    lr_multiplier,
    model,
    optimizer,
    train,
)
