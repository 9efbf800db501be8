from detectron2.config import LazyCall as L

from surgscene.modeling.query.anchor_decoder import AnchorMaskDecoder
from surgscene.modeling.query.denoising import Denoising
from surgscene.modeling.query.losses import BoxLoss, FocalClassLoss

from .mask2former import model

model.network.decoder.update(
    _target_=AnchorMaskDecoder,
    queries=300,
    levels="${..encoder.levels}",
    denoising=L(Denoising)(classes="${..classes}", width="${..width}", queries=100, box_noise=0.4),
)
model.criterion.classes = L(FocalClassLoss)(weight=4.0)
model.criterion.boxes = L(BoxLoss)(l1_weight=5.0, giou_weight=2.0)
