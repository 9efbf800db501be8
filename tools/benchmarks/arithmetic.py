"""How much arithmetic a step does, and how much the machine can do."""

from math import prod

import torch
from peers import Step
from torch.utils.flop_counter import FlopCounterMode

from surgscene.runtime.devices import choose_device
from surgscene.runtime.inference import Inference


def _linear(x: torch.Size, *_: object, out_shape: torch.Size) -> int:
    return 2 * prod(out_shape) * x[-1]


def _convolution(x: torch.Size, weight: torch.Size, *_: object, out_shape: torch.Size) -> int:
    return 2 * prod(out_shape) * prod(weight[1:])


def _attention(q: torch.Size, k: torch.Size, *_: object, **__: object) -> int:
    return 4 * prod(q) * k[-2]


def gigaflop(step: Step) -> float:
    """In matrix products, convolutions and attention. PyTorch does not count its CPU kernels."""
    counts = {
        torch.ops.mkldnn._linear_pointwise: _linear,
        torch.ops.mkldnn._convolution_pointwise: _convolution,
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention,
    }
    with FlopCounterMode(display=False, custom_mapping=counts) as counter:
        step()
    return counter.get_total_flops() / 1e9


def matrix_product() -> Step:
    """The limit: one large product, run as a model's layers are."""
    inference = Inference(torch.nn.Linear(2048, 2048), choose_device("cpu"))
    rows = torch.randn(2048, 2048, dtype=inference.precision)
    return lambda: inference.run(inference.model, rows)
