"""Only the instrument block (equation 3)."""

from ....configs.endoscapes.tafe_r50 import dataloader, lr_multiplier, model, optimizer, train

model.network.encoder.afe.blocks = ["instrument"]
