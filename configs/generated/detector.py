"""A small detector for generated operations."""

from surgscene.data.synthetic.operations import CLASSES, SIZE

from ..common.models.dino import model
from .tafe_tiny import dataloader, lr_multiplier, optimizer, train

dataloader.train.dataset.names = "generated_operations_train"
dataloader.test.dataset.names = "generated_operations_val"
dataloader.train.total_batch_size = 8

model.update(classes=list(CLASSES["instrument"]), input_size=list(SIZE))
model.network.update(width=32, strides=[8])
model.network.backbone.update(name="test_resnet", frozen_norm=False, stages=3)
model.network.encoder.update(hidden=64, layers=1, levels=1, heads=2, recompute=False)
model.network.decoder.update(hidden=64, layers=2, queries=6, heads=2)
model.network.decoder.denoising.queries = 4
optimizer.lr = 3e-3
train.update(max_iter=400, eval_period=0)
