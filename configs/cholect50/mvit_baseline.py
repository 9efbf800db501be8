"""The multi-task MViTv2 baseline: no HRAM and no ICL."""

from .hct import dataloader, lr_multiplier, model, optimizer, train

model.network.exchange = []
model.criterion.pairs = []
