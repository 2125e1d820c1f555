"""Optimizers and schedulers."""

import copy

from parity_tests.cases.casekit import attempt, leaf, mentions


def _steps(optimizer, n):
    params = [p for group in optimizer.param_groups for p in group["params"]]
    for _ in range(n):
        optimizer.zero_grad()
        sum((p**3).sum() for p in params).backward()
        optimizer.step()
    return [p.detach().clone() for p in params]


def sgd_momentum_variants(torch):
    options = {"dampening": 0.5}, {"nesterov": True, "weight_decay": 0.1}
    return [_steps(torch.optim.SGD([leaf(torch, [1.0, -0.5])], 0.05, momentum=0.9, **o), 3) for o in options]


def momentum_buffer_is_not_the_grad(torch):
    p = leaf(torch, [1.0])
    optimizer = torch.optim.SGD([p], lr=0.1, momentum=0.9)
    for _ in range(3):
        optimizer.zero_grad(set_to_none=False)
        (p * p).backward()
        optimizer.step()
    return p, p.grad, optimizer.state[p]


def adam_state_dict_round_trip(torch):
    a = torch.optim.Adam([leaf(torch, [1.0, -2.0])], lr=0.1, weight_decay=0.1)
    b = torch.optim.Adam([_steps(a, 2)[0].requires_grad_()], lr=9.0)
    saved = copy.deepcopy(a.state_dict())
    b.load_state_dict(copy.deepcopy(saved))
    return saved["state"], saved["param_groups"][0]["params"], _steps(a, 2), _steps(b, 2)


def param_groups_inherit_defaults(torch):
    groups = [{"params": leaf(torch, [1.0]), "lr": 0.01, "name": "slow"}, {"params": [leaf(torch, [1.0])]}]
    optimizer = torch.optim.SGD(groups, lr=0.1, momentum=0.5)
    return [(g["lr"], g["momentum"], g.get("name")) for g in optimizer.param_groups], _steps(optimizer, 2)


def none_grads_are_skipped_and_zero_grads_decay(torch):
    unused, zero = leaf(torch, [1.0]), leaf(torch, [1.0])
    optimizer = torch.optim.AdamW([unused, zero], lr=0.1, weight_decay=0.5)
    (zero * 0).backward()
    optimizer.step()
    optimizer.zero_grad()
    return unused, zero, len(optimizer.state), zero.grad


@mentions("empty", "non-leaf", "group", "learning rate")
def constructor_errors(torch):
    p = leaf(torch, [1.0])
    inputs = [], [p * 2], [{"params": [p]}, {"params": [p]}]
    return [attempt(torch.optim.SGD, i, lr=0.1) for i in inputs], attempt(torch.optim.Adam, [p], lr=-1.0)


def chained_schedulers(torch):
    optimizer, s, rates = torch.optim.SGD([leaf(torch, [1.0])], lr=1.0), torch.optim.lr_scheduler, []
    schedulers = s.StepLR(optimizer, 2, gamma=0.1), s.ExponentialLR(optimizer, 0.5)
    for _ in range(5):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return rates, schedulers[0].last_epoch, optimizer.param_groups[0]["initial_lr"]


def step_invalidates_a_retained_graph(torch):
    p = leaf(torch, [1.0])
    loss, alias = p * p, p.detach()
    loss.backward(retain_graph=True)
    torch.optim.SGD([p], lr=0.25).step()
    return alias, attempt(loss.backward)
