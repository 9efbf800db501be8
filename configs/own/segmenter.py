"""What `surgscene train --data` uses for masks: the shipped model, fine-tuned."""

from ..endoscapes.tafe_rt import dataloader, lr_multiplier, model, optimizer, train

dataloader.train.mapper.pasting = None  # It suits tools, whose class we cannot know.
optimizer.lr = 5e-4
train.update(init_checkpoint="surgscene://tafe_rt", max_iter=2000, eval_period=500)
train.checkpointer.period = 500
