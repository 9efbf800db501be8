"""Table II, row 2, and Table III, row 5: HRAM without ICL."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = []
