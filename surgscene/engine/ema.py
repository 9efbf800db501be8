"""An exponential moving average of the trained weights."""

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn


class Average:
    def __init__(self, model: nn.Module, decay: float) -> None:
        self.decay = decay
        self.current = {
            name: p for name, p in model.named_parameters() if p.requires_grad and decay
        }
        self.state: dict[str, Tensor] = {
            name: p.detach().clone() for name, p in self.current.items()
        }

    @torch.no_grad()
    def update(self, iteration: int) -> None:
        if self.state:
            # Short at first, so that the random start is soon forgotten.
            decay = min(self.decay, (1 + iteration) / (10 + iteration))
            blend = get_ema_multi_avg_fn(decay)
            blend(list(self.state.values()), list(self.current.values()), None)

    def load(self, state: dict[str, Tensor]) -> None:
        for name, average in self.state.items():
            average.copy_(state.get(name, self.current[name].detach()))
