import torch

from surgscene.engine.muon import MuonAdamW


def test_hidden_matrices_take_orthogonal_steps_and_the_rest_adamw_steps():
    hidden, other, twin = (torch.nn.Parameter(torch.zeros(size)) for size in ((96, 8, 2, 2), 5, 5))
    hidden.grad = torch.randn(96, 8, 2, 2) * torch.logspace(-1, 0, 8).view(1, 8, 1, 1)
    other.grad = torch.randn(5)
    twin.grad = other.grad.clone()
    MuonAdamW([{"params": [hidden], "hidden": True}, {"params": [other]}], 0.1, 0.0).step()
    torch.optim.AdamW([twin], 0.1, weight_decay=0.0).step()
    torch.testing.assert_close(other, twin)
    singular_values = torch.linalg.svdvals(hidden.detach().flatten(1)) / (0.1 * 0.2 * 96**0.5)
    assert singular_values.min() > 0.6 and singular_values.max() < 1.25
