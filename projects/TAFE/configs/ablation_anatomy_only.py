"""Only the anatomy block (equation 2)."""

from ....configs.endoscapes.tafe_r50 import dataloader, lr_multiplier, model, optimizer, train

model.network.encoder.afe.blocks = ["anatomy"]
