"""HCT for streams: a frozen image backbone, whose features are computed once per frame."""

from detectron2.config import LazyCall as L

from surgscene.modeling.backbones.timm_backbone import TimmBackbone
from surgscene.modeling.hct.frame_trunk import FrameTrunk

from .hct import model

model.input_size = [168, 294]
model.network.trunk = L(FrameTrunk)(
    backbone=L(TimmBackbone)(name="vit_small_patch14_dinov2.lvd142m", position_size=[168, 294]),
    frames=16,
    cells=[4, 7],
    width=192,
)
model.network.use_spatial_adapter = True
model.criterion.width = "${..network.trunk.width}"
