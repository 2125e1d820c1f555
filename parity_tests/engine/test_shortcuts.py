"""The shortcut past the dispatcher leads where the long way does, and is closed whenever it would not."""

import math
import operator
from unittest.mock import patch

import pytest

import minitorch
from minitorch import dispatch
from minitorch.core.state import settings
from minitorch.ops import arithmetic, pointwise

BINARY = [arithmetic.add, arithmetic.sub, arithmetic.mul, arithmetic.true_divide, pointwise._tanh_backward]
UNARY = [pointwise.neg, pointwise.sqrt, pointwise.exp, pointwise.log, pointwise.tanh]
VALUES = [0.5, -0.0, 0.0, -3.0, 3e38, math.inf, math.nan, 1e-40]


def operand(dtype=minitorch.float32):
    return minitorch.tensor(VALUES, dtype=dtype).view(2, 1, 4).clone()


@pytest.fixture
def long_way(monkeypatch):
    """Counts the calls of the dispatcher. Other tests' subclasses of Tensor must not close the shortcut."""
    monkeypatch.setattr(settings, "subclasses_in_use", False)
    monkeypatch.setattr(settings, "plain_kernels", False)
    with patch.object(dispatch, "dispatch", wraps=dispatch.dispatch) as spy:
        yield spy


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("context", [minitorch.enable_grad, minitorch.no_grad, minitorch.inference_mode])
@pytest.mark.parametrize("dtype", [minitorch.float32, minitorch.float64], ids=str)
@pytest.mark.parametrize("op", BINARY + UNARY, ids=lambda op: op.__name__)
def test_both_ways_agree(long_way, op, dtype, context):
    inputs = [operand(dtype), operand(dtype).flip(2)][: op.primitive.arity]
    inputs = [each.requires_grad_() for each in inputs]
    facts, values = [], []
    for settings.plain_kernels in (False, True):
        long_way.reset_mock()
        with context():
            y = op(*inputs)
        assert long_way.called == settings.plain_kernels
        facts.append((y.stride(), type(y.grad_fn), y.requires_grad, y.is_inference()))
        values.append([y, *(minitorch.autograd.grad(y.sum(), inputs) if y.requires_grad else ())])
    assert facts[0] == facts[1]
    minitorch.testing.assert_close(*values, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("sign", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_operators_take_it(long_way, sign):
    a, b = minitorch.tensor([1.0, 6.0]), minitorch.tensor([4.0, 2.0])
    long_way.reset_mock()
    result = sign(a, b)
    assert not long_way.called
    assert result.tolist() == [sign(1, 4), sign(6, 2)]
    with pytest.raises(TypeError, match="unsupported operand"):
        sign(a, object())


def test_a_storage_that_moved_is_followed(long_way):
    x = minitorch.ones(2)
    x.untyped_storage().resize_(64)
    x.storage()[0] = 3
    assert (x * x).tolist() == [9, 1]


OTHER_CASES = {
    "a number": lambda x: (x, 2),
    "broadcasting": lambda x: (x, x[0]),
    "promotion": lambda x: (x, x.double()),
    "integers": lambda x: (x.long(), x.long()),
    "half precision": lambda x: (x.half(), x.half()),
    "no dimensions": lambda x: (x.sum(), x.sum()),
    "gaps": lambda x: (x[..., ::2], x[..., :2].clone()),
    "gaps in the second": lambda x: (x[..., :2].clone(), x[..., ::2]),
}


@pytest.mark.parametrize("case", OTHER_CASES)
def test_other_operands_go_the_long_way(long_way, case):
    operands = OTHER_CASES[case](operand())
    long_way.reset_mock()
    minitorch.true_divide(*operands)
    assert long_way.called


def test_keywords_modes_and_subclasses_are_honoured(long_way):
    class Names(dispatch.Mode):
        def run(self, op, args, kwargs):
            return op.name

    class Tagged(minitorch.Tensor):
        pass

    x = minitorch.ones(2)
    assert type(x * x.as_subclass(Tagged)) is Tagged
    settings.subclasses_in_use = False
    assert minitorch.add(x, x, alpha=2).tolist() == [3, 3]
    with Names():
        assert x * x == "mul"


def test_a_saved_result_is_guarded(long_way):
    y = minitorch.ones(2, requires_grad=True).tanh()
    y.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
