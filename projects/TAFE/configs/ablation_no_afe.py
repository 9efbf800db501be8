"""Without AFE, which is Mask2Former."""

from ....configs.endoscapes.mask2former_r50 import (
    dataloader,
    lr_multiplier,
    model,
    optimizer,
    train,
)
