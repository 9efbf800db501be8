"""Table V, row 6: HCT+."""

from ....configs.psi_ava.hct_plus import dataloader, lr_multiplier, model, optimizer, train
