"""Table V, row 4: S-Ada only."""

from ....configs.psi_ava.hct_plus import dataloader, lr_multiplier, model, optimizer, train

model.network.trunk.temporal_adapters = False
