"""Extreme values, empty inputs and accumulation. None of these may leak a NumPy warning."""

import math

from parity_tests.cases.casekit import attempt, grads, grid, wave


def softmax_of_large_logits(torch):
    ops = lambda x: x.softmax(0), lambda x: x.log_softmax(0)
    total = grads(torch, lambda x: x.logsumexp(0), [1e4, -1e4, 0.0])
    return [grads(torch, op, [1e4, -1e4, 9999.0]) for op in ops], total


def saturated_activations(torch):
    F = torch.nn.functional
    return [
        grads(torch, op, [-200.0, 0.0, 200.0]) for op in (torch.sigmoid, torch.tanh, F.softplus, F.logsigmoid)
    ]


def softmax_with_masked_entries_and_rows(torch):
    mask = torch.tensor([[False, True, False], [True, True, True]])
    return grads(torch, lambda x: x.masked_fill(mask, -math.inf).softmax(1), wave(torch, 2, 3))


def attention_with_a_fully_masked_row(torch):
    mask = torch.tensor([[True, False, True], [False, False, False], [True, True, True]])
    attend = torch.nn.functional.scaled_dot_product_attention
    return grads(torch, lambda q: attend(q, q, q, attn_mask=mask), wave(torch, 1, 1, 3, 2))


def cross_entropy_ignore_index(torch):
    loss, target = torch.nn.functional.cross_entropy, torch.tensor([2, -100, 0])
    options = {}, {"weight": torch.tensor([1.0, 2.0, 4.0])}, {"label_smoothing": 0.2}, {"reduction": "none"}
    return [grads(torch, lambda x, o=o: loss(x, target, **o), wave(torch, 3, 3)) for o in options]


def cross_entropy_degenerate_targets(torch):
    loss, x = torch.nn.functional.cross_entropy, wave(torch, 2, 3)
    refused = [attempt(loss, x, torch.tensor(t)) for t in ([0, 3], [0, -1], [0])]
    return refused, grads(torch, lambda t: loss(t, torch.tensor([-100, -100])), x)


def binary_cross_entropy_at_the_ends(torch):
    F, target = torch.nn.functional, torch.tensor([1.0, 0.0, 1.0])
    plain = grads(torch, lambda p: F.binary_cross_entropy(p, target), [0.0, 1.0, 1.0])
    return plain, grads(torch, lambda z: F.binary_cross_entropy_with_logits(z, target), [-500.0, 500.0, 0.0])


def empty_reductions(torch):
    e = torch.zeros(0, 2)
    return (
        e.sum(),
        e.mean(0),
        e.prod(0),
        e.all(),
        e.amax(1),
        attempt(e.max),
        attempt(e.max, 0),
        attempt(e.argmax),
    )


def nan_in_max_and_sort(torch):
    x = torch.tensor([2.0, math.nan, -math.inf, 5.0])
    return x.max(), x.argmax(), x.min(0), x.sort(), x.sort(descending=True), x.topk(2), x.relu(), x.median()


def stable_descending_sort_keeps_tie_order(torch):
    x = torch.tensor([1, 3, 0, 3, 1], dtype=torch.uint8)
    return x.sort(descending=True, stable=True), x.argsort(stable=True)


def rounding_and_casts(torch):
    x = torch.tensor([-2.5, -0.5, 0.5, 1.5, 2.5, -1.9])
    return x.round(), x.long(), x.frac(), x.bool(), torch.tensor([1e6]).half()


def remainder_signs(torch):
    a, b = torch.tensor([7, -7, 7, -7]), torch.tensor([3, 3, -3, -3])
    return a % b, a.fmod(b), a // b, a.float() % -2.5, grads(torch, torch.remainder, a.float(), b.float())


def division_by_zero(torch):
    n = torch.tensor([1, 0, -1])
    return n / 0, n.float() // 0, n.float() % 0, attempt(lambda: n // 0), attempt(lambda: n % 0)


def domain_errors_are_silent(torch):
    ops = torch.log, torch.sqrt, torch.reciprocal, torch.acos, lambda x: (x * 100).exp()
    return [grads(torch, op, [-2.0, 0.0, 2.0]) for op in ops]


def sum_down_a_tall_matrix(torch):
    """NumPy adds the rows one by one in float32 and is off by a percent."""
    x = torch.full((1_000_000, 2), 0.1)
    return x.sum(0), x.mean(0)


def float16_accumulates_in_float32(torch):
    x = torch.ones(5000, 2, dtype=torch.float16)
    return x.sum(0), (x * 100).mean(), x.cumsum(0)[-1], x.t() @ x


def variance_and_median_conventions(torch):
    x = torch.tensor([1.0, 2.0, 4.0, 9.0])
    return x.var(), x.std(correction=0), (x + 10_000).var(), x.median(), x[:1].var()


def dim_conventions(torch):
    x, s = grid(torch, 2, 3), torch.tensor(2.0)
    return x.sum(dim=()), x.squeeze(0), s.sum(-1), s.softmax(0), s.flatten(), attempt(x.sum, (0, 0))
