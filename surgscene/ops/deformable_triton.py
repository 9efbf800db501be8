"""Deformable attention as a Triton kernel, for CUDA. It sums in float32 whatever the input type."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK_QUERIES = 32


@triton.jit
def kernel(  # type: ignore[no-untyped-def]
    value,  # [B, tokens, HEADS, DEPTH]
    levels,  # int32 [LEVELS, 3]: height, width, first token
    locations,  # float32 [B, queries, 2, HEADS, LEVELS, POINTS]
    weights,  # [B, queries, HEADS, LEVELS, POINTS]
    output,  # [B, queries, HEADS, DEPTH]; with BACKWARD it is read, and holds its gradient
    value_grad,  # The three gradients are float32, and touched only with BACKWARD.
    locations_grad,
    weights_grad,
    queries,
    tokens,
    HEADS: tl.constexpr,
    LEVELS: tl.constexpr,
    POINTS: tl.constexpr,
    DEPTH: tl.constexpr,
    BLOCK_DEPTH: tl.constexpr,
    BLOCK_QUERIES: tl.constexpr,
    BACKWARD: tl.constexpr,
):
    """One program does a block of one image's queries, for one head."""
    head, image = tl.program_id(1), tl.program_id(2).to(tl.int64)
    query = tl.program_id(0) * BLOCK_QUERIES + tl.arange(0, BLOCK_QUERIES)
    channel = tl.arange(0, BLOCK_DEPTH)[None, :]
    is_query = query < queries
    is_cell = is_query[:, None] & (channel < DEPTH)
    row = image * queries + query
    result_at = output + ((row * HEADS + head) * DEPTH)[:, None] + channel
    total = tl.zeros([BLOCK_QUERIES, BLOCK_DEPTH], tl.float32)
    if BACKWARD:
        grad = tl.load(result_at, is_cell, other=0.0).to(tl.float32)

    for sample in range(LEVELS * POINTS):
        level = levels + sample // POINTS * 3
        height, width, first = tl.load(level), tl.load(level + 1), tl.load(level + 2)
        weight_at = (row * HEADS + head) * (LEVELS * POINTS) + sample
        x_at = (row * 2 * HEADS + head) * (LEVELS * POINTS) + sample
        y_at = x_at + HEADS * LEVELS * POINTS
        weight = tl.load(weights + weight_at, is_query, other=0.0).to(tl.float32)
        x = tl.load(locations + x_at, is_query, other=0.0) * width - 0.5
        y = tl.load(locations + y_at, is_query, other=0.0) * height - 0.5
        left, top = tl.floor(x), tl.floor(y)
        weight_slope = tl.zeros([BLOCK_QUERIES], tl.float32)
        x_slope = tl.zeros([BLOCK_QUERIES], tl.float32)
        y_slope = tl.zeros([BLOCK_QUERIES], tl.float32)

        for down in tl.static_range(2):
            for right in tl.static_range(2):
                column, line = left + right, top + down
                # Compared as floats, so that a huge or NaN location is simply outside.
                inside = (column >= 0) & (column < width) & (line >= 0) & (line < height)
                token = first + tl.where(inside, line * width + column, 0.0).to(tl.int32)
                tap_at = (((image * tokens + token) * HEADS + head) * DEPTH)[:, None] + channel
                is_tap = is_cell & inside[:, None]
                tap = tl.load(value + tap_at, is_tap, other=0.0).to(tl.float32)
                x_share, y_share = 1 - tl.abs(x - column), 1 - tl.abs(y - line)
                share = (weight * x_share * y_share)[:, None]
                if BACKWARD:
                    tl.atomic_add(value_grad + tap_at, share * grad, is_tap, sem="relaxed")
                    dot = tl.sum(tap * grad, 1)
                    weight_slope += dot * x_share * y_share
                    x_slope += dot * y_share * (2 * right - 1)
                    y_slope += dot * x_share * (2 * down - 1)
                else:
                    total += share * tap

        if BACKWARD:
            tl.store(weights_grad + weight_at, weight_slope, is_query)
            tl.store(locations_grad + x_at, x_slope * weight * width, is_query)
            tl.store(locations_grad + y_at, y_slope * weight * height, is_query)

    if not BACKWARD:
        tl.store(result_at, total.to(output.dtype.element_ty), is_cell)


def _launch(inputs: list[Tensor], output: Tensor, grads: list[Tensor]) -> None:
    value, _, _, weights = inputs
    batch, tokens, heads, depth = value.shape
    _, queries, _, levels, points = weights.shape
    with torch.cuda.device_of(value):
        kernel[triton.cdiv(queries, BLOCK_QUERIES), heads, batch](
            *(tensor.contiguous() for tensor in inputs),
            output,
            *(grads or [output] * 3),
            queries,
            tokens,
            heads,
            levels,
            points,
            depth,
            triton.next_power_of_2(depth),
            BLOCK_QUERIES,
            bool(grads),
        )


def _output_for(value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    return value.new_empty(*weights.shape[:2], value.shape[2] * value.shape[3])


def _grads_for(
    grad: Tensor, value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor
) -> list[Tensor]:
    return [x.new_zeros(x.shape, dtype=torch.float32) for x in (value, locations, weights)]


@torch.library.custom_op("surgscene::deformable_attention", mutates_args=())
def triton_attention(value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    output = _output_for(value, levels, locations, weights)
    _launch([value, levels, locations, weights], output, [])
    return output


@torch.library.custom_op("surgscene::deformable_attention_backward", mutates_args=())
def _gradients(
    grad: Tensor, value: Tensor, levels: Tensor, locations: Tensor, weights: Tensor
) -> list[Tensor]:
    grads = _grads_for(grad, value, levels, locations, weights)
    _launch([value, levels, locations, weights], grad.contiguous(), grads)
    return grads


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, Tensor, Tensor]:
    value, _, _, weights = ctx.saved_tensors
    value_grad, locations_grad, weights_grad = _gradients(grad, *ctx.saved_tensors)
    return value_grad.to(value.dtype), None, locations_grad, weights_grad.to(weights.dtype)


triton_attention.register_fake(_output_for)
_gradients.register_fake(_grads_for)
triton_attention.register_autograd(_backward, setup_context=_save)
