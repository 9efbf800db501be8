from surgscene.data.public.endovis2018 import CLASSES
from surgscene.modeling.meta_arch.query import SemanticModel

from ..common.endovis2018 import dataloader
from ..endoscapes.maskdino_r50 import lr_multiplier, model, optimizer, train

model.update(_target_=SemanticModel, classes=list(CLASSES))
