"""What `surgscene train --data` uses for boxes with no masks."""

from ..cholect50.detector import dataloader, lr_multiplier, model, optimizer, train
