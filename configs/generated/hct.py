"""A small HCT that learns generated operations from random weights in minutes."""

from surgscene.data.synthetic.operations import CLASSES

from ..common.clips import dataloader, lr_multiplier, optimizer, train
from ..common.models.hct import model

dataloader.train.dataset.names = "generated_operations_train"
dataloader.test.dataset.names = "generated_operations_val"
dataloader.train.total_batch_size = 8
# A mirror image would turn one action into the other.
dataloader.train.mapper.augmentation.update(flip=0.0, scale=[1.0, 1.0], colour=0.0)

model.update(classes=dict(CLASSES), input_size=[32, 32], box_threshold=0.3)
model.network.trunk.update(
    frames=4, width=24, depths=[1, 2], key_stride=2, drop_path=0.0, recompute=False
)
model.network.dropout = 0.0
model.criterion.update(width=48, contrast_weight=0.05)
model.criterion.task_weights.action = 0.6  # Motion is learnt last, and this schedule is short.

optimizer.lr = 3e-3
lr_multiplier.warmup_length = 0.05
train.update(init_checkpoint=None, max_iter=400, eval_period=200, log_period=50)
