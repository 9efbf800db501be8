from surgscene.data.public.cholect50 import CLASSES

from ..common.models.hct_rt import model
from .hct import dataloader, lr_multiplier, optimizer, train

model.classes = dict(CLASSES)
# Only plain and mirrored frames, whose features are then computed once.
dataloader.train.mapper.augmentation.update(scale=[1.0, 1.0], colour=0.0)
train.init_checkpoint = "timm://"
train.update(max_iter=300, eval_period=0)
model.box_threshold = 0.2  # A detector that trained for minutes is seldom as sure as 0.75.
