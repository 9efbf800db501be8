from surgscene.data.public.psi_ava import CLASSES

from ..common.frames import dataloader
from ..common.models.dino import model
from ..common.optim import optimizer
from ..common.optim import steps as lr_multiplier
from ..common.train import train

model.update(classes=list(CLASSES["instrument"]), input_size=[640, 1024])
dataloader.train.dataset.names = "psi_ava_fold1_train_keyframes"
dataloader.test.dataset.names = "psi_ava_fold1_val_keyframes"
train.clip_norm = 0.1  # DINO's.
