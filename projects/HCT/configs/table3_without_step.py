"""Table III, row 2: step is scored, but takes no part in HRAM."""

from .table2_hram import dataloader, lr_multiplier, model, optimizer, train

model.network.exchange = ["phase", "instrument", "action"]
