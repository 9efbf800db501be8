from surgscene.data.public.endoscapes import CLASSES

from .frames import dataloader

dataloader.train.dataset.names = "endoscapes_seg_train"
dataloader.test.dataset.names = "endoscapes_seg_val"
classes = list(CLASSES)
