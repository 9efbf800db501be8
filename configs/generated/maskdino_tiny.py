"""The anchor decoder, with masks and denoising, on generated scenes."""

from ..common.models.maskdino import model as _maskdino
from .tafe_tiny import dataloader, lr_multiplier, model, optimizer, train

model.network.decoder = _maskdino.network.decoder
model.network.decoder.update(hidden=256, layers=2, queries=10, heads=4)
model.network.decoder.denoising.queries = 5
model.criterion = _maskdino.criterion
model.criterion.masks.points = 1024
