from surgscene.data.public.endovis2018 import CLASSES
from surgscene.modeling.meta_arch.rcnn import SemanticRcnnModel

from ..common.endovis2018 import dataloader
from ..endoscapes.mask_rcnn_r50 import lr_multiplier, model, optimizer, train

model.update(_target_=SemanticRcnnModel, classes=list(CLASSES))
