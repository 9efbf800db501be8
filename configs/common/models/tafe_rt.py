"""TAFE for real time: a small self-supervised ViT, a fine branch, and a narrow, shallow head."""

from detectron2.config import LazyCall as L

from surgscene.modeling.backbones.timm_backbone import TimmBackbone

from .tafe import model

model.input_size = [252, 448]
model.network.update(width=128, strides=[8, 14, 28], mask_stride=4)
model.network.backbone = L(TimmBackbone)(
    name="vit_small_patch14_dinov2.lvd142m", position_size=[252, 448], frozen_blocks=4
)
model.network.detail = dict(width=64, coordinates=True)
model.network.encoder.update(hidden=256, layers=2, heads=4, recompute=False)
model.network.decoder.update(hidden=512, layers=3, queries=20, heads=4)
model.criterion.masks.points = 4096
model.criterion.update(class_queries=True, quality_scores=True)
