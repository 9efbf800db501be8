"""Table IV, row 2: ICL on PI, PA, IA."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [["phase", "instrument"], ["phase", "action"], ["instrument", "action"]]
