"""The semantic path on generated scenes."""

from surgscene.modeling.meta_arch.query import SemanticModel

from .tafe_tiny import dataloader, lr_multiplier, model, optimizer, train

model.update(_target_=SemanticModel, classes=["background", *model.classes])
dataloader.train.task = "semantic"
train.max_iter = 300
