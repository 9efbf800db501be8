"""The DINO-style detector with five levels, which HCT takes its boxes from."""

from surgscene.modeling.query.anchor_decoder import AnchorDecoder
from surgscene.modeling.query.denoising import ContrastiveDenoising

from .maskdino import model

model.network.update(strides=[4, 8, 16, 32, 64], mask_stride=None)
model.network.encoder.levels = 5
model.network.decoder.update(_target_=AnchorDecoder, layers=6)
model.network.decoder.denoising.update(_target_=ContrastiveDenoising, box_noise=1.0)
model.criterion.classes.weight = 2.0
model.criterion.masks = None
