"""`tafe_r50` at a size and length that a CPU trains in half an hour."""

from ..common.optim import cosine as lr_multiplier
from .tafe_r50 import dataloader, model, optimizer, train

model.input_size = [224, 384]
model.criterion.masks.points = 2048  # The same density as 12,544 at 512x1024.
dataloader.train.total_batch_size = 2
optimizer.lr = 2e-4
optimizer.params.backbone_lr_factor = 0.25
train.update(max_iter=1400, eval_period=350)
train.checkpointer.period = 350
