"""Table 1: Mask R-CNN."""

from ....configs.endoscapes.mask_rcnn_r50 import dataloader, lr_multiplier, model, optimizer, train
