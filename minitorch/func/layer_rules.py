"""The batching rules of the primitives in `nn.functional`, like PyTorch's `BatchRulesModules.cpp`.

A tuned kernel knows one set of weights and sums their gradient over its batch. So most of these fall
back on the op's plain definition, or present the examples to it as more samples or more groups.
"""

from __future__ import annotations

from typing import Any

from minitorch import Tensor
from minitorch.func.call import Call
from minitorch.func.rules import defined_as, leading_dims, merged, padded, pointwise, table
from minitorch.nn.functional import convolution, standardize
from minitorch.nn.functional._windows import Window
from minitorch.nn.functional.reduction import reduced


def pointwise_loss(call: Call) -> Any:
    """Keep the loss of each element, and reduce within each example."""
    losses, reduction = pointwise(call, reduction="none"), call["reduction"]
    if losses is NotImplemented or reduction == "none" or losses.ndim == 1:
        return losses
    return losses.flatten(1).mean(1) if reduction == "mean" else losses.flatten(1).sum(1)


def _picks(target: Tensor, weight: Tensor | None, ignore_index: int) -> tuple[Tensor, Tensor, Tensor]:
    """Which targets count, their classes, and their weights."""
    counted = target != ignore_index
    classes = target * counted
    return counted, classes, counted if weight is None else weight[classes].where(counted, 0)


def _nll_loss(
    input: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str
) -> tuple[Tensor, Tensor]:
    dim, (counted, classes, weights) = min(input.ndim - 1, 1), _picks(target, weight, ignore_index)
    picked = input.gather(dim, classes.unsqueeze(dim)).squeeze(dim)
    wide = picked if picked.element_size() >= 4 else picked.float()
    losses, total_weight = (-wide * weights).where(counted, 0), weights.sum(dtype=wide.dtype)
    loss = losses.sum() / total_weight if reduction == "mean" else reduced(losses, reduction)
    return loss.to(input.dtype), total_weight


def _nll_loss_backward(
    upstream: Tensor,
    target: Tensor,
    weight: Tensor | None,
    total_weight: Tensor,
    size: tuple[int, ...],
    ignore_index: int,
    reduction: str,
) -> Tensor:
    dim, (counted, classes, weights) = min(len(size) - 1, 1), _picks(target, weight, ignore_index)
    share = upstream / total_weight if reduction == "mean" else upstream
    grads = (-share * weights).where(counted, 0).to(upstream.dtype)
    return upstream.new_zeros(size).scatter(dim, classes.unsqueeze(dim), grads.unsqueeze(dim))


def embedding(call: Call) -> Any:
    return _embedding_by_index(call) if call.is_batched("weight") else call.run(weight=call["weight"])


@defined_as
def _embedding_by_index(weight: Tensor, indices: Tensor, **for_backward: Any) -> Tensor:
    return weight.index_select(0, indices.flatten()).view(*indices.shape, weight.shape[1])


def _add_rows(rows: Tensor, indices: Tensor, count: int) -> Tensor:
    return rows.new_zeros(count, rows.shape[1]).index_add(0, indices, rows)


def _norm_backward(mean: Tensor, var: Tensor, **arguments: Any) -> Any:
    return standardize._plain_backward(**arguments)


def _scale_and_shift(input: Tensor, scale: Tensor, shift: Tensor, sets: standardize.Sets) -> Tensor:
    return (input * scale + shift).to(input.dtype)


def _side_by_side(images: Tensor) -> Tensor:
    """(examples, N, C, ...) to (N, examples * C, ...): each example's channels become groups of their own."""
    return images.transpose(0, 1).flatten(1, 2)


def convolve(call: Call) -> Any:
    """A convolution or its transpose. Shared filters see more samples, and batched ones are more groups."""
    if call.is_batched("weight"):
        input, weight = _side_by_side(call.stacked("input")), call.stacked("weight").flatten(0, 1)
        result = call.run(input=input, weight=weight, bias=None, groups=call["groups"] * call.size)
        result = result.unflatten(1, (call.size, -1)).transpose(0, 1).contiguous()
    else:
        result = merged(call, "input", weight=call["weight"], bias=None)
    if call["bias"] is not None:
        result += padded(call.stacked("bias"), 2)[(..., *[None] * (result.ndim - 3))]
    return result


def convolution_weight(call: Call) -> Any:
    images, product = _side_by_side(call.stacked("images")), _side_by_side(call.stacked("product"))
    result = call.run(images=images, product=product, groups=call["groups"] * call.size)
    return result.unflatten(0, (call.size, -1))


def _convolution_backward(
    grad: Tensor, input: Tensor, weight: Tensor, window: Window, groups: int
) -> tuple[Tensor, Tensor]:
    return (
        convolution._convolution_transpose(grad, weight, None, window, groups),
        convolution._convolution_weight(input, grad, window, groups),
    )


def attention(call: Call) -> Any:
    """The fused kernel and its backward. A bias is stretched over the samples first, to merge as they do."""
    others, bias = [name for name in call.tensors() if name != "bias"], call["bias"]
    if bias is not None and (bias.ndim == 4 or call.is_batched("bias")):
        bias = padded(call.stacked("bias"), 4).expand(-1, len(call["query"]), -1, -1, -1).flatten(0, 1)
    return merged(call, *others, bias=bias)


RULES = table(
    (
        pointwise,
        """
        hardtanh leaky_relu prelu_kernel elu silu mish hardsigmoid hardswish softplus log_sigmoid hardshrink
        softshrink threshold
        """,
    ),
    (
        pointwise_loss,
        "mse_loss huber_loss smooth_l1_loss binary_cross_entropy binary_cross_entropy_with_logits",
    ),
    (
        leading_dims,
        "gelu gelu_backward one_hot constant_pad_nd pixel_shuffle pixel_unshuffle max_pool_backward",
    ),
    (merged, "im2col col2im"),
    (attention, "fused_attention fused_attention_backward"),
    (defined_as(_nll_loss), "nll_loss"),
    (defined_as(_nll_loss_backward), "nll_loss_backward"),
    (embedding, "embedding"),
    (defined_as(_add_rows), "add_rows"),
    (defined_as(standardize._plain), "native_layer_norm native_group_norm native_batch_norm"),
    (defined_as(_norm_backward), "norm_backward"),
    (defined_as(_scale_and_shift), "scale_and_shift"),
    (convolve, "convolution convolution_transpose"),
    (convolution_weight, "convolution_weight"),
    (defined_as(_convolution_backward), "convolution_backward"),
)
