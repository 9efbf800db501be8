from detectron2.config import LazyCall as L

from surgscene.modeling.backbones.timm_backbone import TimmBackbone
from surgscene.modeling.meta_arch.query import InstanceModel
from surgscene.modeling.query.criterion import SetCriterion
from surgscene.modeling.query.encoder import DeformableEncoder
from surgscene.modeling.query.losses import MaskLoss, SoftmaxClassLoss
from surgscene.modeling.query.masked_decoder import MaskedDecoder
from surgscene.modeling.query.network import QueryNetwork

model = L(InstanceModel)(
    classes="???",  # Training replaces them with the data's.
    input_size=[512, 1024],  # TAFE, section 3.2.
    network=L(QueryNetwork)(
        backbone=L(TimmBackbone)(name="resnet50.tv_in1k", frozen_norm=True),
        encoder=L(DeformableEncoder)(
            width="${..width}", hidden=1024, layers=6, levels=3, recompute=True
        ),
        decoder=L(MaskedDecoder)(
            classes="${...classes}", width="${..width}", hidden=2048, layers=9, queries=100
        ),
        width=256,
        strides=[8, 16, 32],
        mask_stride=4,
    ),
    criterion=L(SetCriterion)(
        classes=L(SoftmaxClassLoss)(weight=2.0, no_object=0.1),
        masks=L(MaskLoss)(mask_weight=5.0, dice_weight=5.0, points=12544),
    ),
)
