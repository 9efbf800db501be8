from surgscene.data.public.psi_ava import CLASSES

from ..common.clips import dataloader, lr_multiplier, optimizer, train
from ..common.models.hct import model

model.classes = dict(CLASSES)
dataloader.train.dataset.names = "psi_ava_fold1_train"
dataloader.test.dataset.names = "psi_ava_fold1_val_keyframes"
train.update(max_iter=115_000, eval_period=5000)  # 60 epochs of 38,000 seconds at batch 20.
