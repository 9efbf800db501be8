"""A small TAFE that learns generated scenes from random weights in minutes: `make demo`."""

from surgscene.data.synthetic.scenes import CLASSES, SIZE

from ..common.frames import dataloader
from ..common.models.tafe import model
from ..common.optim import cosine as lr_multiplier
from ..common.optim import optimizer
from ..common.train import train

dataloader.train.dataset.names = "generated_scenes_train"
dataloader.test.dataset.names = "generated_scenes_val"
dataloader.train.total_batch_size = 4

model.update(classes=list(CLASSES), input_size=list(SIZE))
model.network.update(width=64, strides=[16, 32], mask_stride=2)
model.network.backbone.update(name="test_resnet", frozen_norm=False)
model.network.encoder.update(hidden=128, layers=2, levels=2, heads=4, recompute=False)
model.network.decoder.update(hidden=256, layers=2, queries=10, levels=2, heads=4)
model.criterion.masks.points = 1024

optimizer.lr = 2e-3
optimizer.params.backbone_lr_factor = 1.0
train.update(init_checkpoint=None, max_iter=600, eval_period=300, clip_norm=1.0, log_period=50)
