"""Label maps in place of instances, from Endoscapes' semseg folder."""

from surgscene.data.public.endoscapes import SEMANTIC_CLASSES
from surgscene.modeling.meta_arch.query import SemanticModel

from .tafe_rt import dataloader, lr_multiplier, model, optimizer, train

model.update(_target_=SemanticModel, classes=list(SEMANTIC_CLASSES))
dataloader.train.task = "semantic"
dataloader.train.mapper.pasting = None
