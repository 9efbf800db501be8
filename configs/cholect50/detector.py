"""A small detector, for the few hundred boxes of the challenge release; it trains on a CPU."""

from surgscene.data.public.cholect50 import CLASSES

from ..common.frames import dataloader
from ..common.models.dino import model
from ..common.optim import cosine as lr_multiplier
from ..common.optim import muon as optimizer
from ..common.train import train

dataloader.train.dataset.names = "cholect50_train"
dataloader.test.dataset.names = "cholect50_val"
dataloader.train.total_batch_size = 4

model.update(classes=list(CLASSES["instrument"]), input_size=[168, 280])
model.network.update(width=128, strides=[14, 28])
model.network.backbone.update(
    name="vit_small_patch14_dinov2.lvd142m", position_size=[168, 280], frozen_blocks=8
)
model.network.encoder.update(hidden=256, layers=1, levels=2, heads=4, recompute=False)
model.network.decoder.update(hidden=512, layers=3, queries=20, heads=4)
model.network.decoder.denoising.queries = 8

train.update(max_iter=1200, eval_period=400, clip_norm=0.1, ema_decay=0.995)
