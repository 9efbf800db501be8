from .mask_rcnn_r50 import dataloader, lr_multiplier, model, optimizer, train

model.architecture = "cascade_rcnn"
