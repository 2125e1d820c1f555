"""Modules and layers."""

import copy
import pickle

from parity_tests.cases.casekit import attempt, fixed, grads, mentions, shares, wave


def batchnorm_running_stats(torch):
    bn, x = torch.nn.BatchNorm1d(2), wave(torch, 4, 2)
    return bn(x), bn(x * 3 + 1), bn.eval()(x), bn.state_dict()


def batchnorm_needs_two_values_to_train(torch):
    bn = torch.nn.BatchNorm1d(3)
    return attempt(bn, torch.ones(1, 3)), attempt(bn, torch.ones(3)), bn.eval()(torch.ones(1, 3))


def conv_same_padding_with_an_even_kernel(torch):
    conv, x, w = torch.nn.functional.conv2d, wave(torch, 1, 1, 3, 4), wave(torch, 1, 1, 2, 4)
    return grads(torch, lambda a, b: conv(a, b, padding="same"), x, w), attempt(
        conv, x, w, stride=2, padding="same"
    )


def max_pool_ceil_mode_drops_windows_in_the_padding(torch):
    pool, x = torch.nn.functional.max_pool2d, wave(torch, 1, 1, 5, 6) - 2
    return pool(x, 2, padding=1, ceil_mode=True, return_indices=True), pool(x, 1, stride=2, ceil_mode=True)


def state_dict_keys_and_order(torch):
    nn = torch.nn
    m = nn.Sequential(nn.Linear(2, 2, bias=False), nn.ReLU(), nn.BatchNorm1d(2))
    m.register_buffer("scratch", torch.zeros(1), persistent=False)
    m.register_buffer("count", torch.zeros(1))
    m.gain, m.plain = nn.Parameter(torch.ones(1)), torch.ones(1)
    return list(m.state_dict()), [n for n, _ in m.named_parameters()], [n for n, _ in m.named_buffers()]


def state_dict_aliases_and_loading_copies(torch):
    m = fixed(torch, torch.nn.Linear(2, 1))
    weight, state, new = m.weight, m.state_dict(), torch.ones(1, 2, dtype=torch.float64)
    report = m.load_state_dict({"weight": new, "extra": new}, strict=False)
    new.zero_()
    return m.weight is weight, state, report.missing_keys, report.unexpected_keys


@mentions("Missing key", "size mismatch", "weight")
def load_state_dict_errors(torch):
    m = torch.nn.Linear(2, 1)
    return attempt(m.load_state_dict, {}), attempt(
        m.load_state_dict, {**m.state_dict(), "weight": torch.ones(2)}
    )


def tied_parameters(torch):
    m = torch.nn.Sequential(torch.nn.Embedding(3, 2), torch.nn.Linear(2, 3, bias=False))
    m[1].weight = m[0].weight
    fixed(torch, m)(torch.tensor([0, 0, 2])).sum().backward()
    return [n for n, _ in m.named_parameters()], list(m.state_dict()), m[0].weight.grad


def deepcopy_keeps_ties_and_flags(torch):
    m = fixed(torch, torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))).eval()
    m[1].weight = m[0].weight
    m[0].bias.requires_grad_(False)
    c = copy.deepcopy(m)
    return c[0].weight is c[1].weight, shares(c[0].weight, m[0].weight), c.training, list(c.parameters())


def pickled_module_still_runs(torch):
    m = pickle.loads(pickle.dumps(fixed(torch, torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()))))
    return m(torch.ones(2)), type(m[0].weight).__name__, m[0].weight.is_leaf


@mentions("wieght", "__init__", "bias")
def module_attribute_errors(torch):
    class Forgetful(torch.nn.Module):
        def __init__(self):
            self.layer = torch.nn.ReLU()

    m = torch.nn.Linear(1, 1)
    return (
        attempt(getattr, m, "wieght"),
        attempt(Forgetful),
        attempt(m.register_buffer, "bias", torch.ones(1)),
    )


def parameter_is_a_subclass_that_ops_drop(torch):
    data = torch.ones(2)
    p = torch.nn.Parameter(data)
    return [type(t).__name__ for t in (p, p * 2, p.data, p.detach(), p.to(p.dtype))], shares(p, data), data


def casting_a_module_keeps_parameter_objects(torch):
    bn = torch.nn.BatchNorm1d(1)
    weight = bn.weight
    weight.sum().backward()
    bn.double()
    return bn.weight is weight, weight, weight.grad, bn.running_var, bn.num_batches_tracked


def forward_hooks_replace_inputs_and_outputs(torch):
    m, x = torch.nn.Identity(), torch.ones(1)
    m.register_forward_pre_hook(lambda _, args: args[0] + 1)
    handle = m.register_forward_hook(lambda _, args, out: out * 10)
    m.register_forward_hook(lambda _, args, out: out + 3, prepend=True)
    return m(x), m.forward(x), handle.remove(), m(x)


def embedding_padding_and_bad_indices(torch):
    embed, w = torch.nn.functional.embedding, wave(torch, 3, 2)
    padded = grads(torch, lambda t: embed(torch.tensor([[1, 0, 1]]), t, padding_idx=0), w)
    return padded, attempt(embed, torch.tensor([-1]), w), attempt(embed, torch.tensor([3]), w)


def inplace_relu_after_a_batched_linear(torch):
    m = fixed(torch, torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.ReLU(inplace=True)))
    return grads(torch, m, wave(torch, 2, 2, 3)), m[0].weight.grad, m[0].bias.grad
