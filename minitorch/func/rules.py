"""How to run a primitive once for all examples, like PyTorch's `BatchRules*.cpp`.

A rule takes a `Call` and returns the stacked result, or NotImplemented to have the op run in a loop. A few
rules serve whole families of ops, and views need none. The table at the end says which op has which.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import minitorch
from minitorch import Tensor
from minitorch.core.memory_formats import preserve_format
from minitorch.core.promotion import result_type
from minitorch.core.size import Shape
from minitorch.core.strides import broadcast_shapes, broadcasts_to, extent
from minitorch.dispatch import by_primitive
from minitorch.func.call import Call, each_tensor
from minitorch.ops import (
    conversion,
    diagonals,
    exponentials,
    extremes,
    factorizations,
    fourier,
    gathering,
    indexing,
    joining,
    masking,
    norms,
    numbers,
    products,
    quantiles,
    random,
    rearranging,
    reductions,
    scans,
    scattering,
    solving,
    sorting,
    statistics,
)
from minitorch.ops.arithmetic import scaled
from minitorch.ops.layouts import format_strides
from minitorch.ops.sizes import replaced, wrap_dim

Rule: TypeAlias = Callable[[Call], Any]


def padded(stacked: Tensor, ndim: int) -> Tensor:
    """Give each example `ndim` dimensions, with ones in front as broadcasting would add."""
    missing = ndim + 1 - stacked.ndim
    return stacked.view(len(stacked), *[1] * missing, *stacked._shape[1:]) if missing else stacked


def pointwise(call: Call, /, **changed: Any) -> Any:
    """Broadcasting does the work, once the examples of all operands have equally many dimensions."""
    given = call.tensors()
    ndim = max(tensor.ndim for tensor in given.values())
    operands = {
        name: padded(call.stacked(name), ndim) if call.level.batches(tensor) else tensor
        for name, tensor in given.items()
    }
    # A 0-d tensor has less say in the result's dtype than the stack of them would have.
    if result_type(*operands.values()) is not result_type(*given.values()):
        return NotImplemented
    if call.out is not None:
        if call.out.ndim < ndim:
            return NotImplemented
        operands["out"] = operands[call.op.positional[0].name]
        return call.run_as_is(call.arguments | operands)
    return call.run(**operands, **changed)


def fill(call: Call) -> Any:
    """`fill_` and `masked_fill` take one value, so a value for each example needs the loop."""
    return NotImplemented if call.is_batched("value") else pointwise(call)


def along_dims(call: Call) -> Any:
    """An op that is told its dimensions, such as a reduction, finds each one place further back."""
    return call.run(dims=tuple([dim + 1 for dim in call["dims"]]) if call["input"].ndim else ())


def along_one_dim(call: Call) -> Any:
    """The same for an op that takes one `dim`."""
    ndims = {tensor.ndim for tensor in call.tensors().values()}
    if 0 in ndims or not isinstance(call["dim"], int):
        return NotImplemented
    return call.run(dim=wrap_dim(call["dim"], call["input"].ndim) + 1)


def search(call: Call) -> Any:
    """`any` and `argmax` take no `dim` to mean the flattened tensor."""
    if call["dim"] is not None:
        return along_one_dim(call)
    input = call["input"]
    result = call.run(input=call.stacked("input").reshape(call.size, input.numel()), dim=1, keepdim=False)
    return padded(result, input.ndim) if call["keepdim"] else result


def cat(call: Call) -> Any:
    shapes = {tensor.shape for tensor in call["tensors"]}
    ndims = set(map(len, shapes))
    if len(ndims) > 1 or 0 in ndims or shapes == {(0,)}:  # an empty vector joins anything, along any dim
        return NotImplemented
    return call.run(dim=wrap_dim(call["dim"], *ndims) + 1)


def stack(call: Call) -> Any:
    return call.run(dim=wrap_dim(call["dim"], call["tensors"][0].ndim + 1) + 1)


def leading_dims(call: Call) -> Any:
    """An op that works on its last dimensions, whatever comes before them, needs no change."""
    return call.run()


def matrices(call: Call) -> Any:
    """The same for linear algebra, unless the examples are not all batches of matrices alike."""
    first, *others = [tensor.ndim for tensor in call.tensors().values()]
    return call.run() if first >= 2 and all(ndim == first for ndim in others) else NotImplemented


def merged(call: Call, *names: str, **changed: Any) -> Any:
    """An op whose first dimension is a batch already takes the examples as one longer batch."""
    names = names or tuple(call.tensors())
    result = call.run(**{name: call.stacked(name).flatten(0, 1) for name in names}, **changed)
    return each_tensor(
        lambda tensor: tensor.unflatten(0, (call.size, len(tensor) // max(call.size, 1))), result
    )


def defined_as(definition: Callable[..., Any]) -> Rule:
    """The rule that computes an op from simpler ones, which are then batched by their own rules."""

    def rule(call: Call) -> Any:
        with call.level:
            result = definition(**call.arguments)
        if result is NotImplemented:
            return result
        return each_tensor(lambda tensor: call.level.stacked(tensor).contiguous(), result)

    return rule


def _one_after_another(example: Tensor, strides: Shape) -> Shape:
    """The strides of a stack in which each example has just these."""
    return max(extent(example._shape, strides), 1), *strides


def clone(call: Call) -> Any:
    input, layout = call["input"], call.arguments.get("memory_format") or preserve_format
    strides = format_strides(layout, input._shape, input._strides)
    return call.stacked("input")._copy_with_strides(_one_after_another(input, strides))


def to_copy(call: Call) -> Any:
    strides = _one_after_another(call["input"], call["strides"])
    return call.run_as_is(call.arguments | {"input": call.stacked("input"), "strides": strides})


def repeat(call: Call) -> Any:
    repeats = call["repeats"]
    if len(repeats) < call["input"].ndim:
        return NotImplemented
    return call.run(input=padded(call.stacked("input"), len(repeats)), repeats=(1, *repeats))


def draw(call: Call) -> Any:
    """One draw in the stacked shape gives each example numbers of its own."""
    shaped = {"input": call.stacked("input").contiguous()}
    if "p" in call.tensors():
        shaped["p"] = padded(call.stacked("p"), call["input"].ndim)
    return call.run(**shaped)


# Matrix products


def matrix_product(call: Call) -> Any:
    """`mm`. With one matrix shared, the rows of all the examples make one tall product."""
    left, right = call["input"], call["mat2"]
    if (left.ndim, right.ndim) != (2, 2):
        return NotImplemented
    if not call.is_batched("mat2"):
        return call.stacked("input") @ right
    if not call.is_batched("input"):
        return (call.stacked("mat2").mT @ left.t()).mT.contiguous()
    if left.shape[1] == right.shape[0] == 1 and left.dtype is right.dtype and left.is_floating_point():
        return (call.stacked("input") * call.stacked("mat2")).contiguous()  # BLAS is slow at outer products
    return call.stacked("input").bmm(call.stacked("mat2"))


def _mv(input: Tensor, vec: Tensor) -> Tensor:
    return input.mm(vec.unsqueeze(-1)).squeeze(-1)


def _dot(input: Tensor, tensor: Tensor) -> Tensor:
    return input.unsqueeze(0).mv(tensor).squeeze(0)


def _add_product(input: Tensor, product: Tensor, beta: float, alpha: float) -> Any:
    if input.dtype is not product.dtype or not broadcasts_to(input._shape, product._shape):
        return NotImplemented
    if not product.dtype.is_inexact:
        beta, alpha = int(beta), int(alpha)
    return scaled(product, alpha) + scaled(input, beta) if beta else scaled(product, alpha)


def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    return _add_product(input, mat1.mm(mat2), beta, alpha)


def _baddbmm(input: Tensor, batch1: Tensor, batch2: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    return _add_product(input, batch1.bmm(batch2), beta, alpha)


def batch_product(call: Call) -> Any:
    """`bmm`."""
    return merged(call) if call["input"].ndim == call["mat2"].ndim == 3 else NotImplemented


# Indexing


def _for_every_slice(index: Tensor, input: Tensor, dim: int) -> Tensor:
    """A vector of indices, in the form that `gather` and `scatter` take."""
    ones = (1,) * input.ndim
    return index.view(replaced(ones, dim, index.numel())).expand(replaced(input._shape, dim, index.numel()))


def _index_select(input: Tensor, dim: int, index: Tensor) -> Any:
    if not input.numel() or not input.ndim or index.ndim > 1:
        return NotImplemented
    dim = wrap_dim(dim, input.ndim)
    return input.gather(dim, _for_every_slice(index, input, dim))


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, alpha: float = 1) -> Any:
    if not input.is_floating_point() or not input.numel() or not input.ndim or index.ndim > 1:
        return NotImplemented
    dim = wrap_dim(dim, input.ndim)
    places = _for_every_slice(index, input, dim)
    return (
        input.scatter_add(dim, places, scaled(source, alpha))
        if places.shape == source.shape
        else NotImplemented
    )


class _Picking:
    """The indices of `x[:, i, j]`, made into `x[examples, :, i, j]`.

    With the examples in front, the dimensions that the indices give always come next. In one example they
    would have `before` whole dimensions ahead of them.
    """

    def __init__(self, call: Call) -> None:
        input = call["input"]
        indices = _without_masks(call["indices"], input._shape)
        dims = [dim for dim, index in enumerate(indices) if index is not None]
        picked = broadcast_shapes(*(index._shape for index in indices if index is not None))
        whole = [size for dim, size in enumerate(input._shape) if dim not in dims]
        before = dims[0] if dims[-1] - dims[0] < len(dims) else 0
        self.shape = (*whole[:before], *picked, *whole[before:])  # of one example's result
        self.now = tuple(range(1, 1 + len(picked)))
        self.wanted = tuple(dim + before for dim in self.now)
        examples = padded(minitorch.arange(call.size, device=input.device), len(picked))
        self.indices = [examples, *each_tensor(lambda i: padded(call.level.stacked(i), len(picked)), indices)]


def _without_masks(indices: Sequence[Tensor | None], shape: tuple[int, ...]) -> list[Tensor | None]:
    positions: list[Tensor | None] = []
    for index in indices:
        if index is None or not is_mask(index):
            positions.append(index)
        elif index._shape == shape[len(positions) :][: index.ndim]:
            positions += index.nonzero(as_tuple=True)
        else:
            raise IndexError(f"The shape of the mask {list(index.shape)} does not match what it indexes")
    return positions


def is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (minitorch.bool, minitorch.uint8)


def has_batched_mask(call: Call) -> bool:
    return any(is_mask(index) and call.level.batches(index) for index in call["indices"])


def index(call: Call) -> Any:
    picking = _Picking(call)
    return call.run(indices=picking.indices).movedim(picking.now, picking.wanted).contiguous()


def index_put(call: Call) -> Any:
    if has_batched_mask(call):
        return NotImplemented
    picking = _Picking(call)
    if not broadcasts_to(call["values"]._shape, picking.shape):
        return NotImplemented
    values = padded(call.stacked("values"), len(picking.shape)).movedim(picking.wanted, picking.now)
    return call.run(input=call.stacked("input"), indices=picking.indices, values=values)


# Ops with the tag POINTWISE or LAST_DIMS need no line here, and nor do fused ones. See `level.rule_for`.
RULES = by_primitive(
    {
        conversion._copy: pointwise,
        (conversion._fill, masking.masked_fill): fill,
        (
            reductions._sum_all,
            reductions._sum_dims,
            reductions._mean_all,
            reductions._mean_dims,
            reductions._prod_all,
            reductions._prod_dim,
            statistics._var,
            statistics._std,
        ): along_dims,
        (
            norms._vector_norm,
            exponentials._logsumexp,
            exponentials._softmax,
            exponentials._log_softmax,
        ): along_dims,
        (*extremes._VALUE_OPS.values(), rearranging._flip): along_dims,
        (*extremes._PAIR_OPS.values(), extremes._running_extreme_index): along_one_dim,
        (scans.cumsum, scans.cumprod, sorting._sort, sorting._topk, quantiles._median_along): along_one_dim,
        (
            gathering.gather,
            scattering._scatter,
            scattering.scatter_add,
            scattering._scatter_extreme,
        ): along_one_dim,
        (fourier.fft_c2c, fourier.fft_r2c, fourier.fft_c2r): along_one_dim,
        (reductions._logical_reduce, extremes._arg_extreme): search,
        joining.cat: cat,
        joining.stack: stack,
        (numbers.require_nonnegative, random._sampled): leading_dims,
        (diagonals.tril, diagonals.triu, solving._solve, solving._solve_triangular): matrices,
        (factorizations._cholesky, factorizations._qr, factorizations._svd, factorizations._eigh): matrices,
        (solving._inv, solving._det, solving._slogdet, solving._cofactors): matrices,
        conversion.clone: clone,
        conversion._to_copy: to_copy,
        rearranging._repeat: repeat,
        (
            random._uniform,
            random._normal,
            random._exponential,
            random._log_normal,
            random._integers,
            random._bernoulli,
            random._dropout_mask,
        ): draw,
        (random._multinomial, random._poisson): draw,
        products.mm: matrix_product,
        products.bmm: batch_product,
        products.mv: defined_as(_mv),
        products.dot: defined_as(_dot),
        products.addmm: defined_as(_addmm),
        products.baddbmm: defined_as(_baddbmm),
        gathering.index_select: defined_as(_index_select),
        gathering.index_add: defined_as(_index_add),
        indexing._index: index,
        indexing.index_put: index_put,
    }
)
