"""Table III, row 1: phase is scored, but takes no part in HRAM."""

from .table2_hram import dataloader, lr_multiplier, model, optimizer, train

model.network.exchange = ["step", "instrument", "action"]
