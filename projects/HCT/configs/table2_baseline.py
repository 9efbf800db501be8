"""Table II, row 1, and Table V, row 1: the multi-task MViTv2."""

from ....configs.psi_ava.mvit_baseline import dataloader, lr_multiplier, model, optimizer, train
