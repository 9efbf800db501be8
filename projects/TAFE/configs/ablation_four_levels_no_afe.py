"""Four levels from stride 4, without AFE."""

from ....configs.endoscapes.mask2former_r50 import (
    dataloader,
    lr_multiplier,
    model,
    optimizer,
    train,
)

model.network.strides = [4, 8, 16, 32]
model.network.encoder.levels = 4
