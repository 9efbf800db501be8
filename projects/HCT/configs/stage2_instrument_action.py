"""The paper's second stage on PSI-AVA, which starts from the first."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train

dataloader.train.dataset.names = "psi_ava_fold1_train_keyframes"
train.update(tasks=["instrument", "action"], init_checkpoint="output/stage1")
train.update(max_iter=3850, eval_period=250)  # 60 epochs of 1,282 keyframes.
