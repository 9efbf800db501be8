"""Table IV, row 7: ICL on PI, SA."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [["phase", "instrument"], ["step", "action"]]
