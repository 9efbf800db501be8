"""The real-time recipe without AFE."""

from surgscene.modeling.query.encoder import DeformableEncoder

from ....configs.endoscapes.tafe_rt import dataloader, lr_multiplier, model, optimizer, train

model.network.encoder._target_ = DeformableEncoder
del model.network.encoder["afe"]
