"""TAFE as its authors' code has it: MaskDINO with one dense AFE, in series."""

from detectron2.config import LazyCall as L

from surgscene.modeling.query.afe import AFE
from surgscene.modeling.query.encoder import SerialEncoder

from .maskdino import model

model.network.encoder.update(
    _target_=SerialEncoder,
    afe=L(AFE)(
        width="${..width}",
        blocks=["anatomy_transposed", "instrument"],
        aggregation=3,
        depthwise=False,
        start_at_zero=False,
    ),
)
# MaskDINO redraws labels at half its one noise scale, which the authors set to 0.01.
model.network.decoder.denoising.update(box_noise=0.01, label_noise=0.005)
