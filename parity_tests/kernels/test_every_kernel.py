"""Every tuned kernel, for the CPU and for CUDA, gives what its op's definition gives.

A new kernel needs no test of its own. The records are searched for calls of its op, and at each call both
the kernel and the definition run. A kernel that no call reaches fails: add one to `LARGE_CALLS`.
"""

import contextlib
import functools
import gc
import itertools
import math
import random
from collections import defaultdict
from dataclasses import replace
from unittest.mock import patch

import pytest
from hypothesis import settings

import minitorch
import minitorch.nn.functional as F
from minitorch.core.arguments import flattened, mapped, tensors_in
from minitorch.core.state import using
from minitorch.dispatch import Mode, Primitive
from minitorch.testing import TorchLike, tolerances
from minitorch.testing.cases import FLOATS
from minitorch.testing.draw import Draw
from minitorch.testing.records import Scheduler, all_records
from minitorch.testing.trials import draw_trial, forms
from parity_tests.kernels.thresholds import tiny_tiles

pytestmark = pytest.mark.filterwarnings("ignore")
ON_CPU = TorchLike("minitorch")


def ops_with_kernels():
    """Ops that are one op under several names share their kernels, and come once."""
    ops = [each for each in gc.get_objects() if type(each) is Primitive and each.tuned]
    ours = [op for op in ops if op.kernel.__module__.startswith("minitorch.")]
    unnamed_last = sorted(ours, key=lambda op: op.derivatives is None)
    once = {id(op.tuned): op for op in unnamed_last}
    return sorted(once.values(), key=lambda op: (op.name, op.derivatives.node_name if op.derivatives else ""))


# The calls. Each is a function of the device.


def record_call(record, seed, device):
    """One example of a record, with the gradient of all that can have one."""
    numbers = random.Random(f"{record.name} {seed}")
    d = Draw(numbers.randrange, numbers.choice(record.tested_dtypes), record.specials, False)
    trial = draw_trial(record, d, forms(record, ON_CPU, TorchLike("torch")), 1, ON_CPU)
    if record.order and "out" not in trial.call.kwargs:
        leaves = [spec for spec in trial.call.tensors() if spec.differentiable and spec.dtype in FLOATS]
        trial = replace(trial, order=1, with_grad=tuple(leaves))
    trial.observe(TorchLike("minitorch", device))


def labels(x, classes, *shape):
    return minitorch.randint(classes, shape).to(x.device)


def channels_last(x):
    return x.contiguous(memory_format=minitorch.channels_last)


def batch_norm(x, *parameters):
    return F.batch_norm(x, None, None, *parameters, training=True)


def with_specials(x):
    spoiled = x.clone()
    spoiled[0, 0, 0], spoiled[0, 1, 1], spoiled[0, 2], spoiled[1, 0, 2] = math.nan, -math.inf, -math.inf, 1e4
    return spoiled


def adam_steps(x):
    param = x.detach().clone().requires_grad_()
    param.grad = x.detach().cos()
    for optimizer in minitorch.optim.AdamW([param], amsgrad=True), minitorch.optim.SGD([param], momentum=0.9):
        optimizer.step(), optimizer.step()
    return x


def selections(x):
    for dim, flag in itertools.product((1, 2), (False, True)):
        x.sort(dim, flag), x.topk(5, dim, flag), x.topk(20, dim, flag), x.median(dim, flag)
        x.cummax(dim), x.cummin(dim)
    return x.median()


def scatterings(x):
    rows, columns = labels(x, 30, 40), labels(x, 20, 40) - 20
    index = rows[:25, None, None].expand(-1, 4, 20)
    for reduce in ("sum", "prod", "amax", "amin"):
        x.detach().scatter_reduce(0, index, x.detach(), reduce, include_self=reduce == "prod")
    picked = x[rows].sum() + x[:, :, columns].sum() + x[rows[:, None], :, columns].sum()
    return picked + x.gather(2, labels(x, 20, 30, 5, 9)).sum() + x.index_select(1, rows % 5).sum()


def products(x):
    few, one = x[0, :2], x[0, 0, 0]
    minitorch.addmm(one, few, x[0].t(), alpha=2), minitorch.baddbmm(one, x, x.mT), few @ x[1].t()
    return (x @ x.mT)[0, 0, 0]


def triangular_systems(a, b):
    a = a / 20 + minitorch.eye(a.shape[-1], device=a.device)
    options = itertools.product((a, a.mT), (False, True), (False, True))
    return sum(minitorch.linalg.solve_triangular(m, b, upper=u, unitriangular=t) for m, u, t in options)


def draws(x):
    for blank in (x.detach().clone(), x.detach().bfloat16()):
        (
            blank.uniform_(-2, 3),
            blank.normal_(1, 2),
            blank.exponential_(),
            blank.random_(7),
            blank.bernoulli_(0.3),
        )
    return x + minitorch.randperm(x.numel()).to(x.device).view(x.shape)


def choices(x):
    x = with_specials(x)
    mask, row = x > 0, x[1, 1]
    x.detach().clone().masked_fill_(mask, -0.0), x.half().where(mask, 2), x.long().where(mask, row)
    filled = x.masked_fill(mask, row[0]) + x.mT.masked_fill(mask.mT, math.inf).mT
    return filled + x.where(mask, row) + minitorch.where(mask, 1, x) + F.leaky_relu(x, -2) + F.selu(x)


def weighted_bags(table, factors):
    return F.embedding_bag(labels(table, 7, *factors.shape), table, mode="sum", per_sample_weights=factors)


# The records draw tiny tensors. These are large enough for the paths that those miss: (function, *shapes).
LARGE_CALLS = [
    (lambda x: F.gelu(3 * x), (70, 1000)),
    (lambda x: F.gelu(3 * x.t(), approximate="tanh"), (70, 100)),
    (lambda x, w, b: F.layer_norm(x, (300,), w, b), (5, 9, 300), (300,), (300,)),
    (lambda x, w: F.layer_norm(x + 100, (2500,), w), (3, 2500), (2500,)),
    (lambda x, w, b: F.layer_norm(x + 100, (5000,), w, b), (3, 5000), (5000,), (5000,)),
    (lambda x, w: F.rms_norm(x, (3,), w), (2500, 3), (3,)),
    (lambda x, w, b: F.group_norm(x, 2, w, b), (9, 6, 5, 5), (6,), (6,)),
    (lambda x, w: F.group_norm(channels_last(x), 2, w), (2, 6, 40, 30), (6,)),
    (batch_norm, (9, 3, 35, 35), (3,), (3,)),
    (batch_norm, (1100, 20), (20,), (20,)),
    (lambda w: F.embedding(labels(w, 7, 20, 30), w, padding_idx=2), (7, 5)),
    (lambda x: F.cross_entropy(x, labels(x, 7, 600), ignore_index=3), (600, 7)),
    (lambda x: with_specials(x).softmax(-1) + with_specials(x).log_softmax(-1), (3, 4, 150)),
    (lambda x: x.sum(-1).sum() + x.sum((0, 1)).mean() + x.mean(1).norm() + x.sum() + x.mean(), (30, 40, 50)),
    (lambda x: x.sum(0) + x.mean(0) + x.t().sum(1), (5000, 7)),
    (lambda x, w, b: F.conv2d(x, w, b, padding=1), (3, 4, 20, 20), (4, 4, 3, 3), (4,)),
    (lambda x, w: F.conv2d(x, w, stride=2, groups=2), (3, 2, 40, 40), (6, 1, 3, 3)),
    (lambda x: F.max_pool2d(with_specials(x.round()), 3, 2, 1, ceil_mode=True), (2, 3, 17, 20)),
    (lambda x: F.adaptive_avg_pool1d(x, 2), (2, 1001)),
    (lambda x: F.scaled_dot_product_attention(x, x, x, is_causal=True), (1, 2, 150, 4)),
    (lambda x: x.to("cpu", non_blocking=True), (3, 4)),
    (lambda x: x.amax(0).sum() + x.amin() + x.max() + x.min() + x.t().max(1)[0] + x.min(0)[0], (5000, 3)),
    (lambda x: x.sum() + with_specials(x).argmax(2) + x.argmin() + x.round().argmax(2), (2, 3, 5000)),
    (lambda x, w, b: F.linear(x.half(), w.half(), b.half()).float(), (5, 4), (3, 4), (3,)),
    (lambda x: x.half().baddbmm(x.half(), x.half().mT, beta=2).float(), (2, 3, 3)),
    (adam_steps, (70, 1000)),
    (selections, (3, 40, 30)),
    (lambda x: selections(x.round()) + selections(with_specials(x.round())), (3, 40, 30)),
    (
        lambda x: selections(x.round().long()) + selections(x.long() << 40) + selections(x.half()) + x,
        (3, 40, 30),
    ),
    (scatterings, (30, 5, 20)),
    (lambda x: scatterings(x.permute(2, 1, 0).bfloat16()), (20, 5, 30)),
    (lambda x: sum(with_specials(x) ** n for n in (1, 4, 7.0, -5)) + (x * 3).int() ** 21, (3, 4, 150)),
    (lambda x: with_specials(3 * x).erf() + x.mT.half().erf().mT, (3, 4, 150)),
    (lambda x: (x + 100).std((0, 2)).sum() + x.var(2).sum() + x.var(0).sum() + x.mT.std(), (2, 70, 1000)),
    (lambda x: x.softmax(1) + x.log_softmax(1), (70, 1000)),
    (lambda x, y: sum(minitorch.cdist(x, y, p) for p in (1, 3, math.inf)), (2, 40, 70), (60, 70)),
    (lambda x: products(x.half()) + products(x.bfloat16()) + products(with_specials(x).half()), (2, 70, 950)),
    (lambda x: sum(products((x * n).long()) for n in (3, 1e4, 1e9)) + products(x.char()) + x, (2, 70, 60)),
    (lambda x: products(x.abs()), (2, 3, 17000)),
    (triangular_systems, (60, 3, 3), (60, 3, 2)),
    (triangular_systems, (20, 20), (4, 20, 2)),
    (triangular_systems, (20, 20), (20, 1)),
    (lambda x: F.max_pool2d(with_specials(x.round()), 7, 1, 3), (2, 3, 17, 20)),
    (lambda x: F.interpolate(x, 700, mode="linear").sum() + F.avg_pool1d(x.repeat(5, 1, 1), 3), (1, 2, 300)),
    (draws, (3, 21851)),
    (lambda x: minitorch.poisson((x * x).t()).t() + x, (3, 21851)),
    (choices, (3, 40, 150)),
    (weighted_bags, (7, 300), (20, 30)),
    (lambda x: with_specials(3 * x).digamma() + x.mT.half().polygamma(1).mT, (3, 4, 150)),
    (
        lambda x: F.adaptive_max_pool2d(x.round(), 2) + F.adaptive_max_pool2d(with_specials(x), 2),
        (2, 3, 17, 21),
    ),
    (lambda x: x.topk(0, 1)[0].sum() + x, (3, 40, 30)),
    (lambda x: (1 + x / 9).cumprod(1) + with_specials(x).cumprod(2) + x.logcumsumexp(1), (3, 40, 5)),
]


def large_call(function, shapes, dtype, device):
    minitorch.manual_seed(0)
    inputs = [minitorch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]
    result = function(*inputs)
    result.backward(minitorch.randn(result.shape, dtype=dtype).to(result.device))


class OpsSeen(Mode):
    def __init__(self):
        self.seen = set()

    def run(self, op, args, kwargs):
        self.seen.add(id(op.tuned))
        return super().run(op, args, kwargs)


def ops_of(*calls):
    with OpsSeen() as mode:
        for call in calls:
            call("cpu")
    return mode.seen


@functools.cache
def callers():
    """For each op, the records and the large calls that reach it."""
    records, large = defaultdict(list), defaultdict(list)
    for record in all_records():
        if not isinstance(record, Scheduler) and forms(record, ON_CPU, TorchLike("torch")):
            for op in ops_of(*(functools.partial(record_call, record, seed) for seed in range(4))):
                records[op].append(record)
    for (function, *shapes), dtype in itertools.product(LARGE_CALLS, (minitorch.float32, minitorch.float64)):
        call = functools.partial(large_call, function, shapes, dtype)
        for op in ops_of(call):
            large[op].append(call)
    return records, large


# The comparison.


def copied(arguments, widen=False):
    """The same call on other memory, with the same layouts and overlaps, and in float64 if `widen`."""

    def wide(dtype):
        return minitorch.float64 if widen and dtype.is_floating_point else dtype

    storages, tensors = {}, {}

    def copy(x):
        if isinstance(x, minitorch.dtype):
            return wide(x)
        if id(x._storage) not in storages:
            storages[id(x._storage)] = whole(x).to(wide(x.dtype), copy=True)
        view = storages[id(x._storage)].as_strided(x.shape, x.stride(), x.storage_offset())
        return tensors.setdefault(id(x), view)

    return mapped(copy, arguments, (minitorch.Tensor, minitorch.dtype))


def whole(x):
    return x.detach().as_strided((x.untyped_storage().nbytes() // x.itemsize,), (1,), 0)


def effects(result, args, kwargs):
    """The results, and then the memory of every argument, so that a stray write shows too."""
    return [
        *(each for each in flattened([result]) if each is not None),
        *map(whole, tensors_in(args, kwargs)),
    ]


def by_definition(op, args, kwargs):
    """The random stream stays where it was, for the kernel to draw the same words."""
    with minitorch.use_plain_kernels(), minitorch.random.fork_rng(devices=[]):
        return effects(op.kernel_for(minitorch.device("cpu"), args, kwargs)(*args, **kwargs), args, kwargs)


def layout(x):
    steps = [stride for side, stride in zip(x.shape, x.stride()) if side > 1 and x.numel()]
    return x.shape, x.dtype, x.device, steps


def differences(op, found, expected, exact):
    """As in the records, rounding excuses a kernel that is about as near to float64 as the definition is."""
    kept = (
        op.derivatives.outputs.index("kept") if op.derivatives and "kept" in op.derivatives.outputs else None
    )
    floats = [ON_CPU.dtype_of(each) for each in found]
    for position, (ours, wanted) in enumerate(zip(found, expected, strict=True)):
        if position == kept:
            continue
        if layout(ours) != layout(wanted):
            yield f"result {position} is {layout(ours)}, not {layout(wanted)}"
            continue
        dtype, a, b = ON_CPU.dtype_of(ours), ON_CPU.to_numpy(ours), ON_CPU.to_numpy(wanted)
        same = tolerances.close(a, b, *tolerances.CLOSE[dtype]) if dtype in FLOATS else a == b
        if dtype in FLOATS and not same.all():
            aspect = "gradient" if "backward" in op.name else "values"
            precise = ON_CPU.to_numpy(exact()[position])
            same |= tolerances.explained_by_rounding(a, b, precise, tolerances.coarsest(floats), aspect)
        if not same.all():
            yield f"result {position} has {a[~same][:4]}, not {b[~same][:4]}"


class Checked:
    """Stands in for a kernel, and notes where it differs. The records would swallow an exception."""

    def __init__(self, op, kernel):
        self.op, self.kernel, self.calls, self.faults = op, kernel, 0, []

    def __call__(self, *args, **kwargs):
        self.calls += 1
        with using(grad_enabled=False, autocast={}), minitorch.use_plain_kernels():
            same, wide = copied((args, kwargs)), copied((args, kwargs), widen=True)
            expected = outcome(lambda: by_definition(self.op, *same))
            result = outcome(lambda: self.kernel(*args, **kwargs))
            faults = outcome(lambda: self.compare(result, args, kwargs, expected, wide))
            if faults:
                self.faults.append(f"{faults} for {mapped(layout, (args, kwargs), minitorch.Tensor)}")
        if isinstance(result, Exception):
            raise result
        return result

    def compare(self, result, args, kwargs, expected, wide):
        if isinstance(result, Exception) or isinstance(expected, Exception):
            return type(result) is not type(expected) and f"{result!r:.200} in place of {expected!r:.200}"
        exact = functools.cache(lambda: by_definition(self.op, *wide))
        return list(differences(self.op, effects(result, args, kwargs), expected, exact))


def outcome(run):
    try:
        result = run()
        if minitorch.cuda.is_initialized():
            minitorch.cuda.synchronize()
    except Exception as error:
        return error
    return result


def check_kernels(op, device):
    records, large = (each[id(op.tuned)] for each in callers())
    kernels = [entry._replace(kernel=Checked(op, entry.kernel)) for entry in op.tuned[device]]
    with patch.dict(op.tuned, {device: kernels}):
        for call in large:
            call(device)
        examples = range(max(4 * settings.default.max_examples, 16)) if records else ()
        for seed in examples:
            with tiny_tiles() if seed % 2 else contextlib.nullcontext():
                record_call(random.Random(seed).choice(records), seed, device)
    for checked, _ in kernels:
        assert checked.calls, f"no call reaches {checked.kernel}"
        assert not checked.faults, f"{checked.kernel} differs from {op}:\n" + "\n".join(checked.faults[:3])


KERNELS = [
    pytest.param(op, device, id=f"{device}-{op.name}") for op in ops_with_kernels() for device in op.tuned
]


@pytest.mark.parametrize(("op", "device"), KERNELS, indirect=["device"])
def test_kernel_gives_what_the_definition_gives(op, device):
    with minitorch.use_plain_kernels(False):
        check_kernels(op, device)


@pytest.mark.parametrize(
    ("fault", "suits", "message"),
    [
        (lambda y: y + 1e-3, None, "differs"),
        (lambda y: y.double(), None, "differs"),
        (lambda y: y.missing, None, "AttributeError"),
        (lambda y: y, lambda *args, **kwargs: False, "no call reaches"),
    ],
)
def test_a_planted_fault_is_found(fault, suits, message):
    op = F.hardshrink.primitive
    entry = minitorch.dispatch.TunedKernel(lambda *args: fault(op.kernel(*args)), suits)
    with (
        patch.dict(op.tuned, cpu=[entry]),
        minitorch.use_plain_kernels(False),
        pytest.raises(AssertionError, match=message),
    ):
        check_kernels(op, "cpu")
