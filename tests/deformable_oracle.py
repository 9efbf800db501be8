"""Deformable attention written out tap by tap, in float64."""

import itertools
import math

import torch

SHAPES = [(1, 3), (5, 2), (4, 7)]


def oracle(value, shapes, locations, weights):
    batch, queries, heads, _, points = weights.shape
    starts = [0, *itertools.accumulate(h * w for h, w in shapes)]
    sums = []
    for b, q, head in itertools.product(range(batch), range(queries), range(heads)):
        total = value.new_zeros(value.shape[-1])
        for (level, (height, width)), point in itertools.product(enumerate(shapes), range(points)):
            x = locations[b, q, 0, head, level, point] * width - 0.5
            y = locations[b, q, 1, head, level, point] * height - 0.5
            left, top = math.floor(x.item()), math.floor(y.item())
            for column, row in itertools.product((left, left + 1), (top, top + 1)):
                if 0 <= column < width and 0 <= row < height:
                    share = (1 - abs(x - column)) * (1 - abs(y - row))
                    tap = value[b, starts[level] + row * width + column, head]
                    total = total + weights[b, q, head, level, point] * share * tap
        sums.append(total)
    return torch.stack(sums).view(batch, queries, -1)


def check_against_oracle(form, dtype, tolerance, device="cpu"):
    """Values and all three gradients, with samples inside, across the borders and far outside."""
    torch.manual_seed(0)
    value = torch.randn(2, sum(h * w for h, w in SHAPES), 2, 6).to(dtype)
    locations = 1.6 * torch.rand(2, 5, 2, 2, len(SHAPES), 2) - 0.3
    locations[0, 0, :, 0, :, 0], locations[1, 0, 0, 0, :, 0] = 1e6, -40.0
    locations[0, 1, :, 0, :, 0], locations[0, 1, :, 1, :, 0] = 0.0, 1.0
    weights = torch.rand(2, 5, 2, len(SHAPES), 2).to(dtype)
    cotangent = torch.randn(2, 5, 12).to(dtype)

    def results(function, inputs):
        inputs = [x.requires_grad_() for x in inputs]
        output = function(inputs[0], SHAPES, *inputs[1:])
        assert output.dtype == inputs[0].dtype
        return [output, *torch.autograd.grad(output, inputs, cotangent.to(output))]

    expected = results(oracle, [x.double() for x in (value, locations, weights)])
    found = results(form, [x.to(device) for x in (value, locations, weights)])
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.cpu() - theirs).abs().max() <= tolerance * theirs.abs().max()
