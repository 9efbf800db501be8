"""Table IV, row 5: ICL on PS, PI, PA, SI, SA, IA."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

model.criterion.pairs = [
    ["phase", "step"],
    ["phase", "instrument"],
    ["phase", "action"],
    ["step", "instrument"],
    ["step", "action"],
    ["instrument", "action"],
]
