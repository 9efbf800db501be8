"""Table IV, row 4: ICL on PS, PI, SI."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [["phase", "step"], ["phase", "instrument"], ["step", "instrument"]]
