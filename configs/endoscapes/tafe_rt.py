from ..common.endoscapes import classes, dataloader
from ..common.models.tafe_rt import model
from ..common.optim import cosine as lr_multiplier
from ..common.optim import optimizer
from ..common.train import train

model.classes = classes
dataloader.train.total_batch_size = 2
optimizer.lr = 5e-4
optimizer.params.update(backbone_lr_factor=0.1, layer_decay=0.9)
train.update(
    init_checkpoint="timm://${model.network.backbone.backbone.name}",
    max_iter=600,
    ema_decay=0.995,
    clip_norm=1.0,
)
