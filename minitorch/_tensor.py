"""`Tensor`: the data of `TensorBase`, with the ops as its methods. In PyTorch too this is `_tensor.py`.

Almost every line names an op that is defined in `ops/`, so `x.exp()` and `exp(x)` are one function.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, TypeVar

from minitorch import _sharing, overrides
from minitorch._compat import old_spellings
from minitorch._compat.missing import MissingMethod
from minitorch._compat.typed_storage import TypedStorage
from minitorch._properties import TensorProperties
from minitorch.core import dtypes, memory_formats
from minitorch.core.arguments import Args, Kwargs, mapped
from minitorch.core.devices import DeviceLike
from minitorch.core.promotion import Operand
from minitorch.core.state import state, using
from minitorch.core.storage import public
from minitorch.dispatch import composite, inplace
from minitorch.ops import (
    arithmetic,
    calculus,
    comparison,
    complex_numbers,
    conjugates,
    conversion,
    copying,
    counting,
    creation,
    diagonals,
    exponentials,
    extremes,
    factorizations,
    from_data,
    gathering,
    indexing,
    interop,
    logic,
    masking,
    matrix_functions,
    memory,
    norms,
    out_argument,
    pointwise,
    printing,
    products,
    quantiles,
    random,
    rearranging,
    reductions,
    scans,
    scattering,
    shapes,
    solving,
    sorting,
    special,
    splitting,
    statistics,
    variable,
    views,
)
from minitorch.ops.operators import divides, equals, operator, reflected
from minitorch.tape import history, start
from minitorch.tape.node import Node

Subclass = TypeVar("Subclass", bound="Tensor")


class Tensor(TensorProperties):
    """An n-dimensional array that can remember how it was computed. Make one with `tensor` or a factory."""

    __array_priority__ = 1000  # so that NumPy's operators let ours go first
    __hash__ = object.__hash__  # by identity, since == compares elements
    layout = memory_formats.strided
    is_sparse = is_quantized = is_nested = is_mps = is_xpu = False

    def __new__(cls, *args: Any, device: DeviceLike | None = None) -> Self:
        if len(args) == 1 and isinstance(args[0], Tensor):
            return args[0].as_subclass(cls)
        return _retyped(old_spellings.construct(args, dtypes.get_default_dtype(), device), cls)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        if "__torch_dispatch__" in vars(cls):
            raise NotImplementedError(
                "minitorch does not call __torch_dispatch__; use __torch_function__ or a dispatch Mode"
            )
        super().__init_subclass__(**kwargs)

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Sequence[Any], args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        """What a subclass inherits: make the call as for plain tensors, and give the results this class."""
        if not all(issubclass(cls, other) for other in types):
            return NotImplemented
        with using(ask_arguments=False):
            result = func(*args, **(kwargs or {}))
        return mapped(lambda each: each if isinstance(each, cls) else each.as_subclass(cls), result, Tensor)

    @staticmethod
    def _make_subclass(
        subclass: builtins.type[Subclass], data: Tensor, requires_grad: builtins.bool = False
    ) -> Subclass:
        """A leaf of a subclass over the memory of `data`."""
        with using(ask_arguments=False, function_modes=()):
            return _retyped(data.detach().requires_grad_(requires_grad), subclass)

    def as_subclass(self, cls: builtins.type[Subclass]) -> Subclass:
        """A view of this tensor, history included, that is an instance of `cls`."""
        with using(ask_arguments=False, function_modes=()):
            return _retyped(views.whole(self), cls)

    def storage(self) -> TypedStorage:
        """The memory behind this tensor, as numbers."""
        return TypedStorage(wrap_storage=self._storage, dtype=self._dtype)

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether ops on this tensor are recorded."""
        return history.requires_grad(self)

    @requires_grad.setter
    def requires_grad(self, value: builtins.bool) -> None:
        if not self.is_leaf:
            raise RuntimeError(
                "you can only change requires_grad flags of leaf variables; use detach() for this one"
            )
        self.requires_grad_(value)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that backward has found for this leaf, or None before the first."""
        return variable.get_grad(self)

    @grad.setter
    def grad(self, value: Tensor | None) -> None:
        variable.set_grad(self, value)

    @grad.deleter
    def grad(self) -> None:
        self._grad = None

    @property
    def data(self) -> Tensor:
        """The same memory, out of autograd's sight. Prefer `detach()` or `no_grad()`."""
        return variable.get_data(self)

    @data.setter
    def data(self, value: Tensor) -> None:
        variable.set_data(self, value)

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor."""
        node = history.grad_fn(self)
        return node and node._shown()

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether no recorded op made this tensor."""
        return history.grad_fn(self) is None

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called on this non-leaf."""
        return self._retains_grad

    @property
    def output_nr(self) -> builtins.int:
        """Which output of its `grad_fn` this is."""
        return self._output_nr

    @property
    def _base(self) -> Tensor | None:
        """The tensor that this one is a view of."""
        return None if self._view is None else self._view.base

    @property
    def T(self) -> Tensor:
        """The dimensions in reverse."""
        return shapes.reverse_dims(self)

    @property
    def mT(self) -> Tensor:
        """The last two dimensions swapped."""
        return shapes.transpose_matrices(self)

    @property
    def mH(self) -> Tensor:
        """`mT`, conjugated."""
        return self.mT.conj()

    @property
    def H(self) -> Tensor:
        """The conjugate transpose of a matrix."""
        if self.ndim not in (0, 2):
            raise RuntimeError(f"tensor.H is only supported on matrices, not {self.ndim}-D tensors; see .mH")
        return self.mH

    @property
    def real(self) -> Tensor:
        """A view of the real parts."""
        return complex_numbers.real(self)

    @real.setter
    def real(self, value: Operand) -> None:
        self.real.copy_(value)

    @property
    def imag(self) -> Tensor:
        """A view of the imaginary parts."""
        return complex_numbers.imag(self)

    @imag.setter
    def imag(self, value: Operand) -> None:
        self.imag.copy_(value)

    @composite
    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: start.Tensors | None = None,
    ) -> None:
        """Add the gradient of this tensor to the `.grad` of each leaf that it was computed from."""
        start.backward(self, [gradient], retain_graph, create_graph, inputs=inputs)

    @composite
    def split(
        self, split_size: builtins.int | Sequence[builtins.int], dim: builtins.int = 0
    ) -> tuple[Tensor, ...]:
        """Cut a dimension into views: of one size, or of a list of sizes."""
        return splitting.split(self, split_size, dim)

    @composite
    def where(self, condition: Tensor, other: Operand) -> Tensor:
        """This tensor where the condition holds, and `other` elsewhere."""
        return comparison.where(condition, self, other)

    def __len__(self) -> builtins.int:
        if not self._shape:
            raise TypeError("len() of a 0-d tensor; use .item() for its number")
        return state.on_size(self._shape[0]) if state.on_size else self._shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self._shape:
            raise TypeError("iteration over a 0-d tensor; use .item() for its number")
        return iter(self.unbind())

    def __reversed__(self) -> Iterator[Tensor]:
        return self.flip(0)  # type: ignore[return-value]  # as in torch, a tensor

    def __contains__(self, element: Operand) -> builtins.bool:
        return builtins.bool(comparison.eq(self, element).any())

    def __pos__(self) -> Tensor:
        return self

    @composite
    def __repr__(self) -> str:
        return printing.tensor_repr(self)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: builtins.bool = False) -> Tensor:
        return from_data.as_tensor(array)  # np.exp(tensor) is a tensor

    __deepcopy__ = copying.deepcopy
    __reduce_ex__ = copying.reduce_for_pickle

    # Autograd
    requires_grad_ = variable.requires_grad_
    detach = variable.detach
    detach_ = variable.detach_
    retain_grad = variable.retain_grad
    register_hook = variable.register_hook
    register_post_accumulate_grad_hook = variable.register_post_accumulate_grad_hook

    # Views
    as_strided = views.as_strided
    diagonal = views.diagonal
    select = views.select
    t = views.t
    transpose = views.transpose
    unbind = views.unbind
    unfold = views.unfold
    unsqueeze = views.unsqueeze
    broadcast_to = shapes.broadcast_to
    chunk = splitting.chunk
    expand = shapes.expand
    expand_as = shapes.expand_as
    flatten = shapes.flatten
    moveaxis = shapes.moveaxis
    movedim = shapes.movedim
    narrow = splitting.narrow
    permute = shapes.permute
    ravel = shapes.ravel
    reshape = shapes.reshape
    reshape_as = shapes.reshape_as
    split_with_sizes = splitting.split_with_sizes
    squeeze = shapes.squeeze
    swapaxes = shapes.swapaxes
    swapdims = shapes.swapdims
    tensor_split = splitting.tensor_split
    hsplit = splitting.hsplit
    vsplit = splitting.vsplit
    dsplit = splitting.dsplit
    unflatten = shapes.unflatten
    view = shapes.view
    view_as = shapes.view_as
    as_strided_ = views.inplace_view(views.as_strided)
    t_ = views.inplace_view(views.t)
    transpose_ = views.inplace_view(views.transpose)
    unsqueeze_ = views.inplace_view(views.unsqueeze)
    squeeze_ = views.inplace_view(shapes.squeeze)

    # Copies and conversions
    clone = conversion.clone
    contiguous = conversion.contiguous
    copy_ = conversion.copy_
    cpu = conversion.cpu
    cuda = conversion.cuda
    fill_ = conversion.fill_
    to = conversion.to
    type_as = conversion.type_as
    zero_ = conversion.zero_
    _copy_with_strides = conversion.copy_with_strides
    item = interop.item
    numpy = interop.numpy
    tolist = interop.tolist
    is_pinned = memory.is_pinned
    pin_memory = memory.pin_memory
    record_stream = memory.record_stream
    resize_ = memory.resize_
    resize_as_ = memory.resize_as_
    set_ = memory.set_
    is_shared = memory.is_shared
    share_memory_ = memory.share_memory_
    __dlpack__ = interop.as_dlpack
    __dlpack_device__ = interop.dlpack_device
    __cuda_array_interface__ = property(interop.cuda_array_interface)
    to_sparse = MissingMethod()
    to_sparse_coo = MissingMethod()
    to_sparse_csr = MissingMethod()

    # Complex numbers
    adjoint = conjugates.adjoint
    angle = complex_numbers.angle
    conj = conjugates.conj
    conj_physical = complex_numbers.conj_physical
    is_conj = conjugates.is_conj
    resolve_conj = conjugates.resolve_conj
    resolve_neg = conjugates.resolve_neg
    sgn = complex_numbers.sgn
    sgn_ = out_argument.copied_back(complex_numbers.sgn)
    conj_physical_ = out_argument.copied_back(complex_numbers.conj_physical)
    _cells_as = complex_numbers.cells_as

    # New tensors
    new_empty = creation.new_empty
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_zeros = creation.new_zeros
    new_tensor = from_data.new_tensor_like
    new = old_spellings.new
    bernoulli = random.bernoulli
    bernoulli_ = random.bernoulli_
    exponential_ = random.exponential_
    cauchy_ = random.cauchy_
    geometric_ = random.geometric_
    log_normal_ = random.log_normal_
    multinomial = random.multinomial
    normal_ = random.normal_
    random_ = random.random_
    uniform_ = random.uniform_

    # Elementwise
    add = arithmetic.add
    add_ = inplace(arithmetic.add)
    addcdiv = old_spellings.addcdiv
    addcdiv_ = old_spellings.factors_first(inplace(arithmetic.addcdiv), 3, "value")
    addcmul = old_spellings.addcmul
    addcmul_ = old_spellings.factors_first(inplace(arithmetic.addcmul), 3, "value")
    atan2 = arithmetic.atan2
    atan2_ = inplace(arithmetic.atan2)
    div = arithmetic.div
    div_ = inplace(arithmetic.div)
    divide = arithmetic.divide
    divide_ = inplace(arithmetic.divide)
    floor_divide = arithmetic.floor_divide
    floor_divide_ = inplace(arithmetic.floor_divide)
    fmod = arithmetic.fmod
    fmod_ = inplace(arithmetic.fmod)
    lerp = arithmetic.lerp
    lerp_ = inplace(arithmetic.lerp)
    mul = arithmetic.mul
    mul_ = inplace(arithmetic.mul)
    multiply = arithmetic.multiply
    multiply_ = inplace(arithmetic.multiply)
    pow = arithmetic.pow
    pow_ = inplace(arithmetic.pow)
    remainder = arithmetic.remainder
    remainder_ = inplace(arithmetic.remainder)
    square = arithmetic.square
    square_ = inplace(arithmetic.square)
    sub = arithmetic.sub
    sub_ = inplace(arithmetic.sub)
    subtract = arithmetic.subtract
    subtract_ = inplace(arithmetic.subtract)
    true_divide = arithmetic.true_divide
    true_divide_ = inplace(arithmetic.true_divide)
    abs = pointwise.abs
    abs_ = inplace(pointwise.abs)
    acos = pointwise.acos
    acos_ = inplace(pointwise.acos)
    acosh = pointwise.acosh
    acosh_ = inplace(pointwise.acosh)
    arccos = pointwise.arccos
    arccos_ = inplace(pointwise.arccos)
    arcsin = pointwise.arcsin
    arcsin_ = inplace(pointwise.arcsin)
    arctan = pointwise.arctan
    arctan_ = inplace(pointwise.arctan)
    asin = pointwise.asin
    asin_ = inplace(pointwise.asin)
    asinh = pointwise.asinh
    asinh_ = inplace(pointwise.asinh)
    atan = pointwise.atan
    atan_ = inplace(pointwise.atan)
    atanh = pointwise.atanh
    atanh_ = inplace(pointwise.atanh)
    ceil = pointwise.ceil
    ceil_ = inplace(pointwise.ceil)
    cos = pointwise.cos
    cos_ = inplace(pointwise.cos)
    cosh = pointwise.cosh
    cosh_ = inplace(pointwise.cosh)
    deg2rad = pointwise.deg2rad
    deg2rad_ = inplace(pointwise.deg2rad)
    exp = pointwise.exp
    exp_ = inplace(pointwise.exp)
    expm1 = pointwise.expm1
    expm1_ = inplace(pointwise.expm1)
    floor = pointwise.floor
    floor_ = inplace(pointwise.floor)
    frac = pointwise.frac
    frac_ = inplace(pointwise.frac)
    log = pointwise.log
    log_ = inplace(pointwise.log)
    log10 = pointwise.log10
    log10_ = inplace(pointwise.log10)
    log1p = pointwise.log1p
    log1p_ = inplace(pointwise.log1p)
    log2 = pointwise.log2
    log2_ = inplace(pointwise.log2)
    nan_to_num = pointwise.nan_to_num
    nan_to_num_ = inplace(pointwise.nan_to_num)
    neg = pointwise.neg
    neg_ = inplace(pointwise.neg)
    rad2deg = pointwise.rad2deg
    rad2deg_ = inplace(pointwise.rad2deg)
    reciprocal = pointwise.reciprocal
    reciprocal_ = inplace(pointwise.reciprocal)
    relu = pointwise.relu
    relu_ = inplace(pointwise.relu)
    round = pointwise.round
    round_ = inplace(pointwise.round)
    rsqrt = pointwise.rsqrt
    rsqrt_ = inplace(pointwise.rsqrt)
    sigmoid = pointwise.sigmoid
    sigmoid_ = inplace(pointwise.sigmoid)
    sign = pointwise.sign
    sign_ = inplace(pointwise.sign)
    sin = pointwise.sin
    sin_ = inplace(pointwise.sin)
    sinh = pointwise.sinh
    sinh_ = inplace(pointwise.sinh)
    sqrt = pointwise.sqrt
    sqrt_ = inplace(pointwise.sqrt)
    tan = pointwise.tan
    tan_ = inplace(pointwise.tan)
    tanh = pointwise.tanh
    tanh_ = inplace(pointwise.tanh)
    trunc = pointwise.trunc
    trunc_ = inplace(pointwise.trunc)
    digamma = special.digamma
    digamma_ = inplace(special.digamma)
    erf = special.erf
    erf_ = inplace(special.erf)
    erfc = special.erfc
    erfc_ = inplace(special.erfc)
    erfinv = special.erfinv
    erfinv_ = inplace(special.erfinv)
    lgamma = special.lgamma
    lgamma_ = inplace(special.lgamma)
    logit = special.logit
    logit_ = inplace(special.logit)
    mvlgamma = special.mvlgamma
    mvlgamma_ = out_argument.copied_back(special.mvlgamma)
    sinc = special.sinc
    sinc_ = out_argument.copied_back(special.sinc)
    xlogy = special.xlogy
    xlogy_ = inplace(special.xlogy)
    logaddexp = special.logaddexp
    polygamma = special.polygamma_of
    polygamma_ = inplace(special.polygamma_of)
    allclose = comparison.allclose
    bitwise_and = logic.bitwise_and
    bitwise_and_ = inplace(logic.bitwise_and)
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_left_shift_ = inplace(logic.bitwise_left_shift)
    bitwise_not = logic.bitwise_not
    bitwise_not_ = inplace(logic.bitwise_not)
    bitwise_or = logic.bitwise_or
    bitwise_or_ = inplace(logic.bitwise_or)
    bitwise_right_shift = logic.bitwise_right_shift
    bitwise_right_shift_ = inplace(logic.bitwise_right_shift)
    bitwise_xor = logic.bitwise_xor
    bitwise_xor_ = inplace(logic.bitwise_xor)
    clamp = comparison.clamp
    clamp_ = inplace(comparison.clamp)
    clamp_max = comparison.clamp_max
    clamp_max_ = inplace(comparison.clamp_max)
    clamp_min = comparison.clamp_min
    clamp_min_ = inplace(comparison.clamp_min)
    clip = comparison.clip
    clip_ = inplace(comparison.clip)
    eq = comparison.eq
    eq_ = inplace(comparison.eq)
    equal = comparison.equal
    fmax = comparison.fmax
    fmin = comparison.fmin
    ge = greater_equal = comparison.ge
    ge_ = greater_equal_ = inplace(comparison.ge)
    gt = greater = comparison.gt
    gt_ = greater_ = inplace(comparison.gt)
    isclose = comparison.isclose
    isfinite = comparison.isfinite
    isinf = comparison.isinf
    isneginf = comparison.isneginf
    isposinf = comparison.isposinf
    isnan = comparison.isnan
    le = less_equal = comparison.le
    le_ = less_equal_ = inplace(comparison.le)
    logical_and = logic.logical_and
    logical_and_ = inplace(logic.logical_and)
    logical_not = logic.logical_not
    logical_not_ = inplace(logic.logical_not)
    logical_or = logic.logical_or
    logical_or_ = inplace(logic.logical_or)
    logical_xor = logic.logical_xor
    logical_xor_ = inplace(logic.logical_xor)
    lt = less = comparison.lt
    lt_ = less_ = inplace(comparison.lt)
    maximum = comparison.maximum
    minimum = comparison.minimum
    ne = not_equal = comparison.ne
    ne_ = not_equal_ = inplace(comparison.ne)

    # Reductions and sorting
    all = reductions.all
    any = reductions.any
    count_nonzero = reductions.count_nonzero
    mean = reductions.mean
    prod = reductions.prod
    sum = reductions.sum
    amax = extremes.amax
    amin = extremes.amin
    argmax = extremes.argmax
    argmin = extremes.argmin
    cummax = extremes.cummax
    cummin = extremes.cummin
    max = extremes.max
    min = extremes.min
    norm = norms.norm
    dist = norms.dist
    corrcoef = statistics.corrcoef
    cov = statistics.cov
    nanmean = statistics.nanmean
    nansum = statistics.nansum
    std = statistics.std
    var = statistics.var
    cumprod = scans.cumprod
    cumprod_ = inplace(scans.cumprod)
    cumsum = scans.cumsum
    cumsum_ = inplace(scans.cumsum)
    diff = calculus.diff
    argsort = sorting.argsort
    bincount = counting.bincount
    histc = counting.histc
    kthvalue = sorting.kthvalue
    histogram = counting.histogram
    mode = quantiles.mode
    nanmedian = quantiles.nanmedian
    quantile = quantiles.quantile
    median = quantiles.median
    sort = sorting.sort
    topk = sorting.topk
    unique = counting.unique
    unique_consecutive = counting.unique_consecutive
    log_softmax = exponentials.log_softmax
    logsumexp = exponentials.logsumexp
    logcumsumexp = exponentials.logcumsumexp
    softmax = exponentials.softmax

    # Products
    addmm = old_spellings.factors_first(products.addmm, 3, "beta", "alpha")
    addmm_ = old_spellings.factors_first(inplace(products.addmm), 3, "beta", "alpha")
    baddbmm = old_spellings.factors_first(products.baddbmm, 3, "beta", "alpha")
    baddbmm_ = old_spellings.factors_first(inplace(products.baddbmm), 3, "beta", "alpha")
    bmm = products.bmm
    cross = products.cross
    dot = products.dot
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer
    trace = products.trace
    vdot = products.vdot

    # Linear algebra
    cholesky_inverse = solving.cholesky_inverse
    cholesky_solve = solving.cholesky_solve
    det = solving.det
    kron = products.kron
    matrix_exp = matrix_functions.matrix_exp
    matrix_power = matrix_functions.matrix_power
    pinverse = matrix_functions.pinverse
    inverse = solving.inverse
    logdet = solving.logdet
    slogdet = solving.slogdet
    svd = factorizations.svd

    # Rearranging and indexing
    diag = diagonals.diag
    diag_embed = diagonals.diag_embed
    flip = rearranging.flip
    fliplr = rearranging.fliplr
    flipud = rearranging.flipud
    repeat = rearranging.repeat
    repeat_interleave = rearranging.repeat_interleave
    roll = rearranging.roll
    rot90 = rearranging.rot90
    tile = rearranging.tile
    tril = diagonals.tril
    tril_ = inplace(diagonals.tril)
    triu = diagonals.triu
    triu_ = inplace(diagonals.triu)
    gather = gathering.gather
    index_add = gathering.index_add
    index_add_ = inplace(gathering.index_add)
    index_fill = gathering.index_fill
    index_fill_ = inplace(gathering.index_fill)
    index_select = gathering.index_select
    masked_fill = masking.masked_fill
    masked_fill_ = inplace(masking.masked_fill)
    masked_select = masking.masked_select
    nonzero = masking.nonzero
    scatter = scattering.scatter
    scatter_ = inplace(scattering.scatter)
    scatter_add = scattering.scatter_add
    scatter_add_ = inplace(scattering.scatter_add)
    argwhere = masking.argwhere
    fill_diagonal_ = diagonals.fill_diagonal_
    index_copy = indexing.index_copy
    index_copy_ = inplace(indexing.index_copy)
    masked_scatter = masking.masked_scatter
    masked_scatter_ = out_argument.copied_back(masking.masked_scatter)
    scatter_reduce = scattering.scatter_reduce
    scatter_reduce_ = out_argument.copied_back(scattering.scatter_reduce)
    take = indexing.take
    take_along_dim = gathering.take_along_dim
    index_put = indexing.index_put
    index_put_ = indexing.index_put_

    # Operators
    __add__ = operator(add)
    __radd__ = operator(add)
    __iadd__ = operator(add_)
    __sub__ = operator(sub)
    __rsub__ = operator(arithmetic.rsub)
    __isub__ = operator(sub_)
    __mul__ = operator(arithmetic.mul)
    __rmul__ = operator(arithmetic.mul)
    __imul__ = operator(mul_)
    __truediv__ = operator(arithmetic.true_divide)
    __rtruediv__ = divides
    __itruediv__ = operator(true_divide_)
    __floordiv__ = operator(arithmetic.floor_divide)
    __rfloordiv__ = reflected(arithmetic.floor_divide)
    __ifloordiv__ = operator(floor_divide_)
    __mod__ = operator(arithmetic.remainder)
    __rmod__ = reflected(arithmetic.remainder)
    __imod__ = operator(remainder_)
    __pow__ = operator(arithmetic.pow)
    __rpow__ = reflected(arithmetic.pow)
    __ipow__ = operator(pow_)
    __and__ = operator(logic.bitwise_and)
    __rand__ = reflected(logic.bitwise_and)
    __iand__ = operator(bitwise_and_)
    __or__ = operator(logic.bitwise_or)
    __ror__ = reflected(logic.bitwise_or)
    __ior__ = operator(bitwise_or_)
    __xor__ = operator(logic.bitwise_xor)
    __rxor__ = reflected(logic.bitwise_xor)
    __ixor__ = operator(bitwise_xor_)
    __lshift__ = operator(logic.bitwise_left_shift)
    __rlshift__ = reflected(logic.bitwise_left_shift)
    __ilshift__ = operator(bitwise_left_shift_)
    __rshift__ = operator(logic.bitwise_right_shift)
    __rrshift__ = reflected(logic.bitwise_right_shift)
    __irshift__ = operator(bitwise_right_shift_)
    __matmul__ = operator(products.matmul)
    __rmatmul__ = reflected(products.matmul)
    __eq__ = equals  # type: ignore[assignment]
    __ne__ = operator(comparison.ne)  # type: ignore[assignment]
    __lt__ = operator(comparison.lt)
    __le__ = operator(comparison.le)
    __gt__ = operator(comparison.gt)
    __ge__ = operator(comparison.ge)
    __neg__ = pointwise.neg
    __abs__ = pointwise.abs
    __invert__ = logic.invert
    __getitem__ = indexing.__getitem__
    __setitem__ = indexing.__setitem__
    __array__ = interop.as_array
    __bool__ = interop.as_bool
    __int__ = interop.as_int
    __float__ = interop.as_float
    __complex__ = interop.as_complex
    __index__ = interop.as_index
    __format__ = interop.formatted

    # These come last, because their names hide Python's own types from the lines below them.
    type = old_spellings.type_

    bfloat16 = conversion.caster("bfloat16", dtypes.bfloat16)
    half = conversion.caster("half", dtypes.float16)
    double = conversion.caster("double", dtypes.float64)
    cfloat = conversion.caster("cfloat", dtypes.complex64)
    cdouble = conversion.caster("cdouble", dtypes.complex128)
    long = conversion.caster("long", dtypes.int64)
    short = conversion.caster("short", dtypes.int16)
    char = conversion.caster("char", dtypes.int8)
    byte = conversion.caster("byte", dtypes.uint8)
    float = conversion.caster("float", dtypes.float32)
    int = conversion.caster("int", dtypes.int32)
    bool = conversion.caster("bool", dtypes.bool_)


public.tensor = Tensor
overrides.ordinary_types.add(Tensor)
_sharing.teach_multiprocessing(Tensor)


def _retyped(tensor: Tensor, cls: type[Subclass]) -> Subclass:
    tensor.__class__ = cls
    return tensor  # type: ignore[return-value]
