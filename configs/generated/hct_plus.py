"""HCT+: the trunk is frozen, and adapters train in its place."""

from .hct import dataloader, lr_multiplier, model, optimizer, train

model.network.trunk.update(frozen=True, temporal_adapters=True)
model.network.use_spatial_adapter = True
train.checkpointer.trained_only = True
