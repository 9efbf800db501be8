"""Loading clips, and HCT's schedule (section IV-B). A recipe names the data sets."""

from detectron2.config import LazyCall as L

from surgscene.data.augmentation import Augmentation
from surgscene.data.clips import ClipMapper

from .frames import dataloader
from .optim import cosine as lr_multiplier
from .optim import optimizer
from .train import train

_clip = dict(
    size="${model.input_size}",
    length="${model.network.trunk.frames}",
    lookahead="${model.lookahead}",
    proposals="${train.proposals}",
)
dataloader.train.update(task="workflow", total_batch_size=20)
# The crop is mild, so that instruments stay in view.
dataloader.train.mapper = L(ClipMapper)(
    augmentation=L(Augmentation)(flip=0.5, scale=[1.0, 1.15], colour=0.3), **_clip
)
dataloader.test.update(mapper=L(ClipMapper)(**_clip), batch_size=8)

optimizer.lr = 1e-3
optimizer.params.backbone_lr_factor = 1.0
lr_multiplier.warmup_length = 10 / 60
train.update(
    init_checkpoint="torchvision://mvit_v2_s",
    clip_norm=1.0,
    proposals=None,  # The folder that `surgscene propose` wrote.
    tasks=None,  # Such as [phase,step]. None: all that the data has.
    balance_classes=True,  # The weighted losses of section III-E, by the training counts.
)
