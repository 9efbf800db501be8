"""Table 2: TAFE, as its authors' code has it."""

from ....configs.common.official import COCO_START
from ....configs.endovis2018.tafe_r50_release import (
    dataloader,
    lr_multiplier,
    model,
    optimizer,
    train,
)

train.init_checkpoint = COCO_START["maskdino"]
# The paper trains on all 15 sequences, which leaves none to choose a checkpoint on.
dataloader.train.dataset.names = "endovis2018_train"
dataloader.test.dataset.names = "endovis2018_test"
train.eval_period = 0
