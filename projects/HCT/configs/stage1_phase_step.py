"""The paper's first stage on PSI-AVA. It needs no proposals."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

train.tasks = ["phase", "step"]
train.best_metric = "step/mAP"
