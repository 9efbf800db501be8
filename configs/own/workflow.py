"""What `surgscene train --data` uses for videos with a table of phases."""

from ..cholect50.hct_rt import dataloader, lr_multiplier, model, optimizer, train

train.update(max_iter=1000, eval_period=250)
