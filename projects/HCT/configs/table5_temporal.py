"""Table V, row 5: T-Ada only."""

from ....configs.psi_ava.hct_plus import dataloader, lr_multiplier, model, optimizer, train

model.network.use_spatial_adapter = False
