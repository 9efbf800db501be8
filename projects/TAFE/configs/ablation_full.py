"""TAFE as the paper's equations have it: the model that the other ablations change."""

from ....configs.endoscapes.tafe_r50 import dataloader, lr_multiplier, model, optimizer, train
