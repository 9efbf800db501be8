"""`tafe_rt` on DINOv2-base: too slow to ship, but it labels frames better."""

from .tafe_rt import dataloader, lr_multiplier, model, optimizer, train

model.network.backbone.update(name="vit_base_patch14_dinov2.lvd142m", drop_path=0.1)
train.checkpointer.period = 130
