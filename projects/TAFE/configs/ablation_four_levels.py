"""Four levels from stride 4, as in section 2.1."""

from ....configs.endoscapes.tafe_r50 import dataloader, lr_multiplier, model, optimizer, train

model.network.strides = [4, 8, 16, 32]
model.network.encoder.levels = 4
