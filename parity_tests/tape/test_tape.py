"""The tape as a user probes it: nodes, saved values, hooks, grad modes and errors."""

import threading

import pytest

import minitorch
from parity_tests.scenarios import error_of, same_as_torch


def leaf(lib, device, data=(1.0, 2.0, 3.0)):
    return lib.tensor(data, device=device, requires_grad=True)


NAMED = """
x+1 x-1 1-x x*x x/2 2/x x**2 x**x -x x.exp() x.log1p() x.relu() x.tanh() x.sigmoid() x.abs() x.sum()
x.sum(0) x.mean() x.mean(0) x.prod() x.prod(0) x.max() x.max(0)[0] x.min() x.min(0)[0] x.amax(0) x.var()
x.std() x.norm() x.t() x.T x.view(4) x.t().reshape(4) x.flatten() x.expand(2,2,2) x[None]
x[None].squeeze() x[None].squeeze(0) x[0] x[:1] x[...] x[[0]] x[x>1] x.split(1)[0] x.split([1,1])[0]
x.unbind()[0] x.diagonal() x.clone() x.double() x@x x[None]@x[None] x@x[0] x[0]@x[0] x.softmax(0)
x.log_softmax(0) x.logsumexp(0) x.clamp(0,1) x.cumsum(0) x.sort()[0] x.topk(1)[0] x.flip(0) x.repeat(1,1)
x.tril() x.where(x>1,x) x.masked_fill(x>1,0) lib.cat([x,x]) lib.stack([x,x]) x.addmm(x,x)
x.clone().mul_(2) x.clone().copy_(x) x.clone()[0].mul_(2) x.maximum(x) x.median() x.sqrt()
x.transpose(0,1) x.gather(0,x.long()*0)
""".split()


@same_as_torch
def test_node_names(lib, device):
    x = leaf(lib, device, [[1.0, 2.0], [3.0, 4.0]])
    return {code: type(eval(code, {"x": x, "lib": lib}).grad_fn).__name__ for code in NAMED}


@same_as_torch
def test_saved_values_can_be_probed(lib, device):
    x, constant = leaf(lib, device), lib.ones(3, device=device)
    y, z = x.exp(), x.sin()
    probes = y.grad_fn._saved_result, z.grad_fn._saved_self is x, (x * constant).grad_fn._saved_self
    names = (
        "_saved_result" in dir(y.grad_fn),
        hasattr(y.grad_fn, "_saved_self"),
        (x**2).grad_fn._saved_exponent,
    )
    by_hand = z.grad_fn(constant)
    y.sum().backward()
    return probes, names, by_hand, error_of(getattr, y.grad_fn, "_saved_result"), y.grad_fn.name()


def test_the_error_for_an_overwritten_tensor_names_the_op_that_saved_it(device):
    hidden = leaf(minitorch, device) * 1
    loss = hidden.sin().sum()
    hidden.add_(1)
    with pytest.raises(
        RuntimeError, match="inplace operation: SinBackward0 saved .* version 0, .* version 1"
    ):
        loss.backward()


@same_as_torch
def test_a_number_counts_as_a_saved_tensor(lib, device):
    loss = (leaf(lib, device) * 2).sum()
    loss.backward()
    return error_of(loss.backward)


@same_as_torch
def test_node_hooks(lib, device):
    x, seen = leaf(lib, device), []
    y = x * x
    y.grad_fn.register_prehook(lambda grads: (grads[0] * 10,))
    y.grad_fn.register_hook(lambda inputs, outputs: seen.append((inputs, outputs)))
    y.grad_fn.register_hook(lambda inputs, outputs: (inputs[0] + 1, None))
    y.grad_fn.register_hook(lambda inputs, outputs: 1 / 0).remove()
    x.register_post_accumulate_grad_hook(lambda tensor: seen.append(tensor.grad.clone()))
    y.sum().backward()
    return seen, x.grad


@pytest.mark.parametrize("answer", ["shape", "dtype", "number"])
@same_as_torch
def test_a_hook_cannot_change_what_a_gradient_is(lib, device, answer):
    x = leaf(lib, device)
    x.register_hook(lambda grad: {"shape": grad[:1], "dtype": grad.double(), "number": 1.0}[answer])
    return error_of(x.sum().backward)


@same_as_torch
def test_hooks_and_captured_gradients(lib, device):
    x = leaf(lib, device)
    hidden = x * 2
    hidden.register_hook(lambda grad: grad * 10)
    hidden.retain_grad()
    x.register_hook(lambda grad: grad + 1)
    loss = (hidden * hidden).sum()
    alone = lib.autograd.grad(loss, hidden, retain_graph=True)
    return alone, lib.autograd.grad(loss, [hidden, x]), hidden.grad, x.grad


@same_as_torch
def test_backward_into_some_inputs(lib, device):
    x, w = leaf(lib, device), leaf(lib, device)
    hidden = x * w
    (hidden * w).sum().backward(inputs=[hidden, w])
    return x.grad, w.grad, hidden.grad, error_of(x.sum().backward, inputs=[])


@same_as_torch
def test_several_roots_and_create_graph(lib, device):
    x = leaf(lib, device)
    cube = x**3
    lib.autograd.backward([cube, cube.sum()], [lib.ones_like(x), None], create_graph=True)
    first = x.grad
    first.sum().backward()
    return first, x.grad, x.grad is first


@same_as_torch
def test_flags_and_detaching(lib, device):
    x = leaf(lib, device)
    y = x * 2
    refused = [
        error_of(setattr, y, "requires_grad", False),
        error_of(y[0].detach_),
        error_of(x.detach().retain_grad),
        error_of(x.detach().register_hook, print),
        error_of(y.register_post_accumulate_grad_hook, print),
        error_of(setattr, x, "data", 1.0),
        error_of(setattr, x, "data", x.long()),
        error_of(setattr, x, "grad", x),
        error_of(x.resize_, 5),
        error_of(x.view(3, 1).t_),
        error_of(lib.autograd.grad, y.sum(), x.detach()),
    ]
    y.retain_grad()
    x.retain_grad()
    flags = y.retains_grad, x.retains_grad, x.unbind()[2].output_nr
    return refused, flags, y.detach_() is y, y.is_leaf, y, isinstance(x, lib.autograd.Variable)


@same_as_torch
def test_inplace_view_ops_have_gradients(lib, device):
    x = leaf(lib, device, [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])
    y = (x * x).t_().unsqueeze_(0)
    y[0, 1].mul_(3)
    (y * lib.arange(2, device=device)).sum().backward()
    return y, y.stride(), y._version, x.grad


@same_as_torch
def test_grad_modes_as_decorators(lib, device):
    x = leaf(lib, device)

    @lib.no_grad()
    def stream():
        try:
            yield x * (yield x * 2)
        except KeyError:
            yield x * 3

    values = stream()
    results = [next(values), x * 1, values.send(5), values.throw(KeyError())]
    for decorator in lib.no_grad, lib.inference_mode, lib.inference_mode(False), lib.set_grad_enabled(False):
        results += [decorator(lambda: x * 2)(), lib.is_grad_enabled()]
    with lib.set_grad_enabled(False):
        results.append(lib.enable_grad()(lambda: x * 2)())
    with lib.inference_mode():
        made = x * 2
        results += [made.add_(1), x[0].is_inference(), lib.is_inference_mode_enabled()]
    return results, error_of(made.requires_grad_), error_of(getattr, made, "_version"), lib.is_grad_enabled()


@same_as_torch
def test_saved_tensors_hooks(lib, device):
    x, packed = leaf(lib, device), []
    with lib.autograd.graph.saved_tensors_hooks(
        lambda t: packed.append(t.detach().clone()) or len(packed), lambda n: packed[n - 1]
    ):
        loss = (x * x).exp().sin().sum()
    (first,) = lib.autograd.grad(loss, x, create_graph=True)
    return packed, first, lib.autograd.grad(first.sum(), x)


def test_anomaly_mode_points_at_the_forward_line(device):
    x = leaf(minitorch, device, [0.0])
    with minitorch.autograd.detect_anomaly():
        root = x.sqrt()
        with (
            pytest.warns(UserWarning, match=r"root = x\.sqrt\(\)"),
            pytest.raises(RuntimeError, match="SqrtBackward0.*nan"),
        ):
            (root * 0).sum().backward()
    assert not minitorch.is_anomaly_enabled()
    (x.sqrt() * 0).sum().backward()
    assert x.grad.isnan().item()


def test_anomaly_mode_can_leave_nan_alone(device):
    x = leaf(minitorch, device, [0.0])
    with minitorch.autograd.set_detect_anomaly(True, check_nan=False):
        (x.sqrt() * 0).sum().backward()
    assert x.grad.isnan().item()


def test_a_mode_sees_forward_and_backward_in_its_own_thread():
    class Names(minitorch.dispatch.Mode):
        seen = []

        def run(self, op, args, kwargs):
            self.seen.append(op.name)
            return super().run(op, args, kwargs)

    x, seed = leaf(minitorch, "cpu"), minitorch.ones(3)
    with Names() as mode:
        minitorch.autograd.grad(x.exp(), x, seed)
        other = threading.Thread(target=x.sin)
        other.start()
        other.join()
    x.cos()
    assert mode.seen == ["exp", "mul"]


def test_a_formula_that_names_nothing_is_refused_at_definition():
    with pytest.raises(TypeError, match="'inptu'"):
        minitorch.dispatch.primitive(input=lambda grad, inptu: grad)(lambda input: input)


@same_as_torch
def test_asking_again_to_retain_a_gradient_does_nothing(lib, device):
    base = lib.ones(2, device=device, requires_grad=True).clone()
    row = base.unbind()[0]
    row.retain_grad()
    base.mul_(2)  # the row's history can no longer be rebuilt
    row.retain_grad()
    return row.retains_grad
