"""TAFE as the paper's equations have it: Mask2Former with MIA and AFE."""

from detectron2.config import LazyCall as L

from surgscene.modeling.query.afe import AFE
from surgscene.modeling.query.encoder import InteractionEncoder

from .mask2former import model

model.network.encoder.update(
    _target_=InteractionEncoder,
    afe=L(AFE)(width="${..width}", blocks=["anatomy", "instrument"], depthwise=True),
)
