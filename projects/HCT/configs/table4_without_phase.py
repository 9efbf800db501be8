"""Table IV, row 1: ICL on SI, SA, IA."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [["step", "instrument"], ["step", "action"], ["instrument", "action"]]
