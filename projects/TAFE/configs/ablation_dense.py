"""Dense convolutions throughout AFE: the text's "standard" 5x5, taken at its word."""

from ....configs.endoscapes.tafe_r50 import dataloader, lr_multiplier, model, optimizer, train

model.network.encoder.afe.depthwise = False
