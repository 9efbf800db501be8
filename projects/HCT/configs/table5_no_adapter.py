"""Table V, row 3: a frozen trunk and no adapter."""

from ....configs.psi_ava.hct_plus import dataloader, lr_multiplier, model, optimizer, train

model.network.trunk.temporal_adapters = False
model.network.use_spatial_adapter = False
