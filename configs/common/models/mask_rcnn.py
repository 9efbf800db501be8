from detectron2.config import LazyCall as L

from surgscene.modeling.backbones.timm_backbone import TimmBackbone
from surgscene.modeling.meta_arch.rcnn import RcnnModel

model = L(RcnnModel)(
    architecture="mask_rcnn_fpn",
    backbone=L(TimmBackbone)(name="resnet50.tv_in1k", frozen_norm=True),
    classes="???",
    input_size=[512, 1024],
)
