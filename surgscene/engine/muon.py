"""AdamW, with Muon (Jordan et al., 2024) for the hidden matrices that start from scratch."""

from typing import Any

import torch
from torch import Tensor

from ..runtime.devices import choose_precision


class MuonAdamW(torch.optim.AdamW):
    """Groups marked "hidden" take orthogonalised steps, at the size of AdamW's (Liu et al., 2025).

    `torch.optim.Muon` takes neither convolutions nor a second kind of group.
    """

    def __init__(
        self,
        params: Any,
        lr: float,
        weight_decay: float,
        fused: bool = True,
        momentum: float = 0.95,
    ) -> None:
        super().__init__(params, lr, weight_decay=weight_decay, fused=fused)
        self.momentum = momentum
        self._step_supports_amp_scaling = False  # The scaler must unscale for both kinds of step.

    def __setstate__(self, state: dict[str, Any]) -> None:
        # AdamW's own would look for a step count in the state of the hidden matrices too.
        torch.optim.Optimizer.__setstate__(self, state)
        for group in self.param_groups:
            for weight in group["params"]:
                if ("velocity" in self.state.get(weight, {})) != bool(group.get("hidden")):
                    self.state.pop(weight, None)  # It took the other kind of step until now.

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"] if group.get("hidden") else []:
                if weight.grad is None:
                    continue
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - self.momentum)
                update = _orthogonal(weight.grad.lerp(velocity, self.momentum).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(
                    update.view(weight.shape), alpha=-0.2 * max(update.shape) ** 0.5 * group["lr"]
                )
                weight.grad = None  # So that AdamW passes it over.
        super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near to 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    x = (matrix / (matrix.norm() + 1e-12)).to(choose_precision(matrix.device))
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()
