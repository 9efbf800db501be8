"""Table III, row 3: instrument is scored, but takes no part in HRAM."""

from .table2_hram import dataloader, lr_multiplier, model, optimizer, train

model.network.exchange = ["phase", "step", "action"]
