"""The recipe of the shipped model."""

from detectron2.config import LazyCall as L

from surgscene.data.pasting import Pasting

from ..common.endoscapes import classes, dataloader
from ..common.models.tafe_rt import model
from ..common.optim import cosine as lr_multiplier
from ..common.optim import muon as optimizer
from ..common.train import train

model.classes = classes
dataloader.train.total_batch_size = 4
dataloader.train.mapper.augmentation.update(
    scale=[0.8, 1.4], stretch=0.2, rotation=15.0, colour=0.3, tint=0.06
)
dataloader.train.mapper.pasting = L(Pasting)(dataset="${...dataset}", classes=["tool"], chance=0.3)
train.update(max_iter=2600, eval_period=650, ema_decay=0.997, clip_norm=1.0)
train.checkpointer.period = 650
