"""EndoVis2018. Validation is on four training sequences, since the challenge has no such split."""

from .frames import dataloader

dataloader.train.task = "semantic"
dataloader.train.dataset.names = "endovis2018_subtrain"
dataloader.test.dataset.names = "endovis2018_val"
