from surgscene.data.public.cholect50 import CLASSES

from ..common.clips import dataloader, lr_multiplier, optimizer, train
from ..common.models.hct import model

model.classes = dict(CLASSES)
dataloader.train.dataset.names = "cholect50_train"
dataloader.test.dataset.names = "cholect50_val"
train.update(max_iter=2500, eval_period=250)  # 60 epochs of the challenge release at batch 20.
