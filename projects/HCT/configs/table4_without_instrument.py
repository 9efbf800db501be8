"""Table IV, row 3: ICL on PS, PA, SA."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [["phase", "step"], ["phase", "action"], ["step", "action"]]
