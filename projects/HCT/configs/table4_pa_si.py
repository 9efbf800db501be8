"""Table IV, row 6: ICL on PA, SI."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [["phase", "action"], ["step", "instrument"]]
