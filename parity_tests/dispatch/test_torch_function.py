"""The front door: subclasses, stand-ins and modes that take over public functions."""

import importlib
import inspect
import threading
import warnings

import pytest

import minitorch
from parity_tests.scenarios import error_of, leaf, same_as_torch, wave


def overrides(lib):
    return importlib.import_module(f"{lib.__name__}.overrides")


def logging_class(lib, seen):
    class Logged(lib.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func.__name__ != "__get__":  # torch also asks about properties
                seen.append(func.__name__)
            return super().__torch_function__(func, types, args, kwargs)

    return Logged


@same_as_torch
def test_a_subclass_sees_each_call_once_and_none_of_backward(lib, device):
    seen = []
    x = wave(lib, device, 2, 2).requires_grad_()
    y = x.as_subclass(logging_class(lib, seen))
    y = lib.nn.functional.layer_norm(lib.cat([x, y]).exp() * 2 + 1, (2,))
    loss = lib.nn.functional.linear(x, weight=y)[0].float().add_(1).square().sum()
    loss.backward()
    return list(seen), type(loss).__name__, type(x.grad).__name__, x.grad


@same_as_torch
def test_gradients_are_plain_though_a_subclass_was_saved(lib, device):
    seen = []
    x = leaf(lib, device)
    factor = lib.ones(3, device=device).as_subclass(logging_class(lib, seen))
    loss = (x * factor).as_subclass(lib.Tensor).sum()
    loss.backward()
    return seen, type(x.grad).__name__


@same_as_torch
def test_results_keep_the_class_inside_tuples(lib, device):
    class Mine(lib.Tensor):
        pass

    x = wave(lib, device, 2, 3).as_subclass(Mine)
    results = [
        *x.max(1),
        *x.split(1),
        x.detach(),
        x.T,
        x.data,
        2 / x,
        x == 1,
        x.to(lib.half),
    ]
    return [type(each).__name__ for each in results], x.max(1).indices.tolist()


@same_as_torch
def test_a_child_is_asked_before_its_parent_and_strangers_do_not_mix(lib, device):
    parent = type("Parent", (lib.Tensor,), {})
    child, stranger = type("Child", (parent,), {}), type("Stranger", (lib.Tensor,), {})
    a, b, c = (lib.ones(1, device=device).as_subclass(kind) for kind in (parent, child, stranger))
    return type(a + b).__name__, type(b + a).__name__, error_of(lib.add, a, c)


@same_as_torch
def test_a_subclass_of_parameter_is_only_a_label(lib, device):
    label = type("Label", (lib.nn.Parameter,), {})
    return type(label(lib.ones(1, device=device)) * 2).__name__


@same_as_torch
def test_a_plain_class_stands_in_for_a_tensor(lib, device):
    class Twice:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return args[0] * 2 if func in (lib.nn.functional.linear, lib.Tensor.add) else NotImplemented

    x = lib.ones(2, device=device)
    return lib.nn.functional.linear(x, Twice()), x + Twice(), error_of(lib.exp, Twice())


@same_as_torch
def test_modes_nest_and_belong_to_one_thread(lib, device):
    seen = []

    class Named(overrides(lib).TorchFunctionMode):
        def __init__(self, name):
            self.name = name

        def __torch_function__(self, func, types, args=(), kwargs=None):
            seen.append((self.name, func.__name__))
            return func(*args, **(kwargs or {}))

    with Named("outer"), Named("inner"):
        lib.ones(2, requires_grad=True).softmax(0).sum().backward()
        other = threading.Thread(target=lib.zeros, args=(1,))
        other.start()
        other.join()
    lib.ones(1)
    return seen


@same_as_torch
def test_a_mode_can_take_over_the_first_values_of_weights(lib, device):
    seen, init = [], lib.nn.init

    class Sevens(overrides(lib).TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func not in (init.constant_, init.uniform_, init.normal_, init.kaiming_uniform_):
                return func(*args, **(kwargs or {}))
            seen.append((func.__name__, len(args), sorted(kwargs), lib.is_grad_enabled()))
            return kwargs["tensor"].data.fill_(7)

    with Sevens():
        layer, table = lib.nn.Linear(2, 3, device=device), lib.nn.Embedding(2, 2, device=device)
        blank = lambda: lib.empty(2, 2, device=device, requires_grad=True)  # noqa: E731
        not_asked = init.zeros_, init.ones_, init.xavier_uniform_, init.xavier_normal_, init.kaiming_normal_
        filled = [init.constant_(blank(), 1), *(fill(blank()) for fill in not_asked)]
    return seen, layer.weight, layer.bias, table.weight, filled


@same_as_torch
def test_a_users_function_can_be_overridden(lib, device):
    def halve(x):
        if overrides(lib).has_torch_function((x,)):
            return overrides(lib).handle_torch_function(halve, (x,), x)
        return x / 2

    seen = []
    x = lib.ones(1, device=device)
    return halve(x), type(halve(x.as_subclass(logging_class(lib, seen)))).__name__, seen


def test_every_function_of_tensors_has_the_door():
    namespaces = minitorch, minitorch.Tensor, minitorch.nn.functional, minitorch.linalg, minitorch.special
    functions = [getattr(space, name, None) for space in namespaces for name in dir(space) if name[0] != "_"]
    without = {
        each.__name__
        for each in functions
        if inspect.isfunction(each)
        and inspect.signature(each).return_annotation in ("Tensor", minitorch.Tensor)
        and not hasattr(each, "body")
    }
    assert without == {"from_dlpack", "from_numpy", "get_rng_state"}  # as in torch


def test_numpys_keywords_work_everywhere_but_not_twice():
    x = minitorch.ones(2, 3)
    assert minitorch.nn.functional.softmax(x, axis=0)[0, 0] == 0.5
    with pytest.raises(TypeError, match="multiple values"):
        x.sum(dim=0, axis=1)


def test_a_warning_points_past_the_door_at_the_users_line():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        minitorch.add(minitorch.ones(2), 1, out=minitorch.ones(3))
    assert [each.filename for each in caught] == [__file__]


@same_as_torch
def test_a_parameter_keeps_a_subclass_that_overrides(lib, device):
    class Doubled(lib.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            return result.as_subclass(lib.Tensor) * 2 if func is lib.nn.functional.linear else result

    layer = lib.nn.Linear(2, 2).to(device)
    layer.weight = lib.nn.Parameter(layer.weight.detach().as_subclass(Doubled))
    layer.extra = lib.nn.Buffer(lib.ones(1).as_subclass(Doubled), persistent=False)
    layer.double()(wave(lib, device, 2)).sum().backward()
    lib.optim.SGD(layer.parameters(), 0.1).step()
    kinds = isinstance(layer.weight, lib.nn.Parameter), isinstance(layer.weight * 1, lib.nn.Parameter)
    names = list(layer.state_dict()), [name for name, _ in layer.named_buffers()]
    return type(layer.weight).__name__, kinds, names, layer(wave(lib, device, 2))


@same_as_torch
def test_a_subclass_of_parameter_needs_no_init(lib, device):
    class Tagged(lib.nn.Parameter):
        def __new__(cls, data, tag):
            return super().__new__(cls, data)

    return Tagged(lib.ones(1), tag="any")


@same_as_torch
def test_an_operand_that_declines_gets_its_own_operator(lib, device):
    class Shy:
        __torch_function__ = classmethod(lambda *args, **kwargs: NotImplemented)

        def __radd__(self, other):
            return "mine"

    return lib.ones(1) + Shy()
