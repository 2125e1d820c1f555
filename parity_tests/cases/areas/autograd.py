"""The graph, in-place operations, hooks, grad modes and subgradients."""

import math

from parity_tests.cases.casekit import attempt, grads, grid, leaf, mentions, node, wave


def inplace_on_a_view_rewrites_the_base(torch):
    x, w = leaf(torch, [1.0, 2.0, 3.0]), leaf(torch, [4.0, 5.0])
    base = x * 1
    view = base[1:]
    view.mul_(w)
    (base * base).sum().backward()
    return x.grad, w.grad, node(base), node(view)


def inplace_on_the_base_rewrites_earlier_views(torch):
    def fn(x):
        base = x + 0
        view = base.t()[1]
        base.mul_(3)
        return view

    return grads(torch, fn, grid(torch, 2, 2))


def sibling_views_start_to_require_grad(torch):
    base, w = torch.zeros(4), leaf(torch, [1.0, 2.0, 3.0])
    left, right = base[:3], base[2:]
    left.add_(w)
    right.sum().backward()
    return base, right, right.is_leaf, w.grad


def inplace_uses_the_old_value_for_its_gradient(torch):
    return grads(torch, lambda x, w: (x + 1).mul_(w).pow_(2).div_(w), [1.0, 2.0], [3.0, 4.0])


@mentions("inplace operation", "version")
def changing_a_saved_output(torch):
    y = leaf(torch, [1.0, 2.0]).exp()
    y.add_(1)
    return attempt(y.sum().backward)


def only_needed_values_are_saved(torch):
    def after(op):
        x = leaf(torch, [1.0, 2.0])
        h = x * 1
        out = op(h).sum()
        h.add_(1)
        return attempt(out.backward), x.grad

    ops = torch.exp, torch.sin, torch.relu, lambda h: h * torch.ones(2), lambda h: h * h, lambda h: h + h
    return [after(op) for op in ops]


def detach_shares_the_version_and_data_does_not(torch):
    x = leaf(torch, [0.5, 1.0])
    a, b = x.tanh(), x.tanh()
    a.detach().zero_()
    b.data.zero_()
    return a._version, b._version, attempt(a.sum().backward), b.sum().backward(), x.grad


@mentions("leaf", "in-place", "view")
def inplace_on_a_leaf(torch):
    x = leaf(torch, [1.0, 2.0])
    refused = attempt(x.add_, 1), attempt(x[0].mul_, 2)
    with torch.no_grad():
        x -= 0.5
    return refused, x, x.is_leaf, x._version


def inplace_on_restricted_views(torch):
    h = leaf(torch, [1.0, 2.0]) * 2
    with torch.no_grad():
        untracked = h[:1]
    return attempt(h.unbind()[0].add_, 1), attempt(untracked.add_, 1), untracked.requires_grad


def second_backward_needs_saved_tensors(torch):
    x = leaf(torch, [1.0, 2.0])
    square, plain = (x * x).sum(), (x + 1).sum()
    square.backward(retain_graph=True)
    square.backward()
    plain.backward()
    return attempt(plain.backward), attempt(square.backward), x.grad


@mentions("scalar", "require grad", "shape")
def backward_argument_errors(torch):
    y = leaf(torch, [1.0, 2.0]) * 2
    return attempt(y.backward), attempt(torch.ones(()).backward), attempt(y.backward, torch.ones(3))


def third_derivative(torch):
    x = leaf(torch, [0.3, -1.2])
    y, results = x.sin() * x**3, []
    for _ in range(3):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        results.append(y)
    return results, x.grad


def gradient_penalty_through_layers(torch):
    def fn(x, w):
        out = (x @ w).tanh().log_softmax(1)[:, 0].sum()
        return torch.autograd.grad(out, x, create_graph=True)[0].pow(2).sum()

    return grads(torch, fn, wave(torch, 2, 3), wave(torch, 3, 2, phase=2))


def leaf_grads_never_alias(torch):
    a, b, seed = leaf(torch, [1.0, 2.0]), leaf(torch, [3.0, 4.0]), torch.ones(2)
    (a + b).backward(seed)
    a.grad.mul_(5)
    return a.grad, b.grad, seed


def accumulation_reuses_the_grad_tensor(torch):
    x = leaf(torch, [1.0, 2.0])
    x.sum().backward()
    first = x.grad
    (x * 3).sum().backward()
    return first is x.grad, first, first.stride()


def grad_takes_the_dtype_and_layout_of_its_leaf(torch):
    x, s = grid(torch, 2, 3).t().requires_grad_(), leaf(torch, 2.0)
    (x * s * torch.ones(4, 3, 2, dtype=torch.float64)).sum().backward()
    return x.grad, x.grad.stride(), s.grad


def diamonds_are_visited_once(torch):
    x = leaf(torch, 1.0)
    y = x
    for _ in range(60):
        y = y * 0.5 + y * 0.5
    y.backward()
    return x.grad


def hooks_chain_and_see_the_summed_gradient(torch):
    x, seen = leaf(torch, [1.0, 2.0]), []
    h = x * 2
    h.retain_grad()
    h.register_hook(lambda g: seen.append(g.clone()))
    h.register_hook(lambda g: g + 1)
    h.register_hook(lambda g: g * 100).remove()
    h.register_hook(lambda g: g * 10)
    (h + h * 3).sum().backward()
    return seen, h.grad, x.grad


def later_nodes_run_first(torch):
    x, order = leaf(torch, 1.0), []
    a, b, c = x * 1, x * 2, x * 3
    for name, t in zip("xabc", (x, a, b, c)):
        t.register_hook(lambda g, name=name: order.append(name))
    (b + c + a).backward()
    return order


def grad_modes_nest_and_restore(torch):
    x = leaf(torch, [1.0])
    with torch.no_grad():
        off, made = x * 2, torch.ones(1, requires_grad=True)
        with torch.enable_grad():
            on = x * 2
    attempt(torch.no_grad()(lambda: 1 / 0))
    return off, made, on, torch.is_grad_enabled()


def inference_tensors_outside_inference_mode(torch):
    w = leaf(torch, [2.0])
    with torch.inference_mode():
        t = w * 2
    return t.is_inference(), t + w, attempt(lambda: t * w), attempt(t.add_, 1), t.clone() * w


def unused_inputs(torch):
    a, b = leaf(torch, 1.0), leaf(torch, 2.0)
    options = {}, {"allow_unused": True}, {"materialize_grads": True}
    return [attempt(torch.autograd.grad, a * 3, [a, b], **o) for o in options], a.grad


def grad_runs_only_the_needed_subgraph(torch):
    x, w, seen = leaf(torch, 2.0), leaf(torch, 3.0), []
    h, side = x * x, w * w
    side.register_hook(lambda g: seen.append("side"))
    return torch.autograd.grad(h * side, h), seen, h.backward(), x.grad, w.grad


def requires_grad_rules(torch):
    x = leaf(torch, [1.5, 2.5])
    refused = attempt(torch.tensor, [1], requires_grad=True), attempt((x * 2).requires_grad_, False)
    return refused, x > 2, x.long(), x.argmax(), x.round(), x.double().is_leaf, torch.zeros_like(x)


def ties_in_max(torch):
    ops = (
        torch.max,
        lambda x: x.amax(0),
        lambda x: x.max(0).values,
        lambda x: torch.maximum(x, torch.tensor(3.0)),
    )
    return [grads(torch, op, [3.0, 1.0, 3.0]) for op in ops]


def kinks(torch):
    ops = torch.relu, torch.abs, torch.sign, lambda x: x.clamp(0, 1), torch.nn.functional.leaky_relu
    return [grads(torch, op, [-1.0, 0.0, 1.0]) for op in ops]


def pow_at_zero(torch):
    by_scalar = [grads(torch, lambda x, p=p: x**p, [0.0, 2.0]) for p in (0, 0.5, 1, 2)]
    return by_scalar, grads(torch, torch.pow, [0.0, 0.0, -2.0], [0.0, 2.0, 2.0])


def norm_at_zero(torch):
    ops = torch.norm, lambda x: x.norm(p=1), lambda x: (x * x).sum().sqrt(), torch.std
    return [grads(torch, op, [0.0, 0.0]) for op in ops]


def prod_with_zeros(torch):
    return grads(torch, lambda x: x.prod(1), [[2.0, 0.0, 3.0], [0.0, 0.0, 4.0], [1.0, 2.0, 3.0]])


def where_and_nan_branches(torch):
    leaks = grads(torch, lambda x: torch.where(x > 0, x.sqrt(), x), [-1.0, 4.0])
    return leaks, grads(torch, lambda x: torch.where(x > 0, x.log(), x) * math.inf, [-1.0, 4.0])


def grad_fn_names(torch):
    x = grid(torch, 2, 2).requires_grad_()
    pointwise = x + 1, 1 - x, x * x, x / 2, x**2, x.relu(), x.double()
    others = x @ x, x.sum(), x.sum(0), x.mean(), x.t(), x[0], x[:1], x[[0]], x.reshape(4)
    return [node(t) for t in pointwise + others]


def next_functions(torch):
    x = leaf(torch, [1.0, 2.0])
    edges = (x * torch.ones(2)).grad_fn.next_functions + (x.unbind()[1] + x).grad_fn.next_functions
    return [(type(f).__name__, i) for f, i in edges], edges[0][0] is edges[3][0], edges[0][0].variable is x


def function_with_non_tensor_arguments(torch):
    seen = []

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, k, other):
            seen.append((ctx.needs_input_grad, torch.is_grad_enabled()))
            ctx.k = k
            return x * k + other

        @staticmethod
        def backward(ctx, g):
            return g * ctx.k, None, None

    x, other = leaf(torch, [1.0]), leaf(torch, [2.0])
    y = Scale.apply(x, 3, other)
    y.backward()
    return seen, node(y), x.grad, other.grad


def function_mark_dirty(torch):
    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            return x.mul_(3)

        @staticmethod
        def backward(ctx, g):
            return g * 3

    x = leaf(torch, [1.0, 2.0, 3.0])
    base = x * 1
    view = base[:2]
    same = Triple.apply(view) is view
    base.sum().backward()
    return same, base, x.grad, attempt(Triple.apply, x)


def function_with_unused_and_non_differentiable_outputs(torch):
    seen = []

    class Three(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            flag = x * 0
            ctx.mark_non_differentiable(flag)
            return x * 2, x * 3, flag

        @staticmethod
        def backward(ctx, *gs):
            seen.extend(gs)
            return gs[0] * 2 + gs[1] * 3

    x = leaf(torch, [1.0])
    outputs = Three.apply(x)
    outputs[1].backward()
    return outputs, seen, x.grad


def function_returning_bad_gradients(torch):
    class Given(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, answer):
            ctx.answer = answer
            return x.sum()

        @staticmethod
        def backward(ctx, g):
            return ctx.answer

    x = leaf(torch, [1.0, 2.0])
    answers = torch.ones(2), (torch.ones(3), None), (torch.ones(4, 2).double(), None)
    return [attempt(Given.apply(x, a).backward) for a in answers], x.grad


def backward_inside_backward(torch):
    w = leaf(torch, [2.0, 3.0])

    class Recompute(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return (x * w).sin()

        @staticmethod
        def backward(ctx, g):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with torch.enable_grad():
                (x * w).sin().backward(g)
            return x.grad

    return grads(torch, lambda x: Recompute.apply(x * 2) * w, [0.1, 0.2]), w.grad


def grad_assignment_is_checked(torch):
    x = leaf(torch, [1.0, 2.0])
    refused = [attempt(setattr, x, "grad", g) for g in (torch.ones(3), torch.ones(2).double(), 1.0)]
    x.grad = mine = torch.ones(2)
    x.sum().backward()
    return refused, mine


def inplace_on_a_view_of_a_base_with_an_offset(torch):
    base, w = torch.ones(6)[2:].detach(), leaf(torch, [2.0, 3.0])
    base[1:3].mul_(w)
    (base * grid(torch, 4)).sum().backward()
    return base, w.grad


def retained_grad_follows_an_inplace_op(torch):
    h = leaf(torch, [1.0, 2.0]) * 2
    h.retain_grad()
    h.mul_(3)
    (h * h).sum().backward()
    return h.grad


def out_arguments(torch):
    x, grown, table = grid(torch, 3), torch.empty(0), torch.zeros(3, 2)
    same = torch.add(x, 1, out=grown) is grown
    torch.mul(x, x, out=table[:, 1])
    refused = (
        attempt(torch.add, x, 0.5, out=torch.zeros(3, dtype=torch.int64)),
        attempt(torch.exp, leaf(torch, [1.0]), out=torch.zeros(1)),
    )
    return same, grown, table, table._version, refused
