import pytest
import torch
import torch.nn.functional as F
from helpers import model_of, shake

from surgscene.modeling.query.afe import AFE
from surgscene.modeling.query.attention import FeedForward


def by_the_equations(afe, x):
    def conv(layer, maps):
        return F.conv2d(maps, layer.weight, layer.bias, padding="same", groups=layer.groups)

    aggregated, total = conv(afe.aggregate, x), 0
    for name, block in afe.blocks.items():
        assert [tuple(row.weight.shape[2:]) for row in block.rows] == [(1, 3), (1, 5), (1, 7)]
        assert [tuple(column.weight.shape[2:]) for column in block.columns] == [
            (3, 1),
            (5, 1),
            (7, 1),
        ]
        branches = 0
        for row, column in zip(block.rows, block.columns, strict=True):
            if name == "anatomy":  # Equation 2.
                branches = branches + conv(column, conv(row, aggregated))
            else:  # Equation 3.
                branches = branches + conv(column, aggregated) + conv(row, aggregated)
        total = total + conv(block.mix, branches + aggregated) * aggregated  # Equation 4.
    return total


@pytest.mark.parametrize("depthwise", [True, False])
@pytest.mark.parametrize("blocks", [["anatomy"], ["instrument"], ["anatomy", "instrument"]])
@pytest.mark.parametrize("size", [(9, 14), (2, 1)])
def test_afe_follows_equations_2_to_4_in_values_and_gradients(depthwise, blocks, size):
    afe = shake(AFE(8, blocks, depthwise=depthwise))
    x = torch.randn(2, 8, *size, requires_grad=True)
    results = []
    for output in (afe(x), by_the_equations(afe, x)):
        results.append([output, *torch.autograd.grad(output.sin().sum(), [x, *afe.parameters()])])
    assert results[0][0].abs().max() > 0.01
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_tafe_starts_as_mask2former_exactly():
    tafe, mask2former = (
        model_of(f"endoscapes/{n}_r50").network.eval() for n in ("tafe", "mask2former")
    )
    missing, unexpected = tafe.load_state_dict(mask2former.state_dict(), strict=False)
    assert not unexpected and all(".afe." in key for key in missing)
    images = 255 * torch.rand(1, 3, 64, 96)
    with torch.no_grad():
        ours, theirs = tafe(images), mask2former(images)
        assert torch.equal(ours.logits, theirs.logits)
        assert torch.equal(ours.mask_features, theirs.mask_features)
        shake(tafe.encoder.afe)
        assert not torch.allclose(tafe(images).mask_features, theirs.mask_features, atol=1e-3)


def test_the_released_afe_has_the_authors_parameter_count():
    afe = AFE(256, aggregation=3, depthwise=False)
    assert sum(parameter.numel() for parameter in afe.parameters()) == 4_656_896


def test_recomputing_keeps_the_gradients():
    def gradients(recompute):
        torch.manual_seed(0)
        model = model_of("generated/tafe_tiny", f"model.network.encoder.recompute={recompute}")
        network = shake(model).network
        found = network(torch.randint(256, (2, 3, 64, 96)))
        return torch.autograd.grad(found.logits.square().mean(), list(network.encoder.parameters()))

    torch.testing.assert_close(gradients("true"), gradients("false"))


@pytest.mark.parametrize("recompute", [False, True])
def test_the_feed_forward_block_gives_the_same_in_pieces(recompute):
    layer = FeedForward(8, 4096, recompute).double()
    x = torch.randn(2, layer.block + 7, 8, dtype=torch.float64, requires_grad=True)
    results = [
        (y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()]))
        for y in (layer(x), layer.norm(x + layer.mlp(x)))
    ]
    torch.testing.assert_close(*results)
