import pytest
import torch
import torch.nn.functional as F

from surgscene.ops import attention as attention_module
from surgscene.ops.depthwise import depthwise_conv, depthwise_conv3d
from surgscene.ops.masks import mask_boxes


def with_gradients(function, *inputs):
    inputs = [x.clone().requires_grad_() for x in inputs]
    output = function(*inputs)
    return [output, *torch.autograd.grad(output.sin().sum(), inputs)]


@pytest.mark.parametrize("size", [3, 5, 7])
def test_depthwise_conv_equals_conv2d(size):
    inputs = torch.randn(2, 4, 5, 9), torch.randn(4, 1, size, size), torch.randn(4)
    expected = with_gradients(lambda *a: F.conv2d(*a, padding=size // 2, groups=4), *inputs)
    torch.testing.assert_close(
        with_gradients(depthwise_conv, *inputs), expected, atol=1e-4, rtol=1e-4
    )


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (3, 4), (1, 1)])
def test_depthwise_conv3d_equals_conv3d(size, stride):
    inputs = torch.randn(2, 4, 3, 6, 9), torch.randn(4, 1, 3, size, size)
    options = {"stride": (1, stride, stride), "padding": (1, size // 2, size // 2), "groups": 4}
    expected = with_gradients(lambda *a: F.conv3d(*a, **options), *inputs)
    found = with_gradients(lambda *a: depthwise_conv3d(*a, stride), *inputs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_attention_in_blocks_equals_the_fused_kernel(monkeypatch, masked):
    monkeypatch.setattr(attention_module, "has_fused_attention", lambda _: False)
    monkeypatch.setattr(attention_module, "_BLOCK", 100)
    inputs = torch.randn(2, 2, 150, 8), torch.randn(2, 2, 20, 8), torch.randn(2, 2, 20, 4)
    allowed = torch.rand(2, 1, 150, 20) < 0.8 if masked else None
    expected = with_gradients(lambda *a: F.scaled_dot_product_attention(*a, allowed), *inputs)
    found = with_gradients(lambda *a: attention_module.attention(*a, allowed), *inputs)
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


def test_a_box_leaves_out_a_stray_pixel_but_not_a_real_second_part():
    masks = torch.zeros(4, 100, 200, dtype=torch.bool)
    masks[:2, 10:30, 20:60] = True
    masks[0, 90, 190] = masks[1, 10:20, 100:110] = masks[2, 5, 7] = True
    expected = [[20, 10, 60, 30], [20, 10, 110, 30], [7, 5, 8, 6], [0, 0, 0, 0]]
    assert mask_boxes(masks, stray_share=0.02).tolist() == expected
    assert mask_boxes(masks)[0].tolist() == [20, 10, 191, 91]
