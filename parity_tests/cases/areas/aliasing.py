"""Which results share memory, and with what strides."""

import numpy as np

from parity_tests.cases.casekit import attempt, grid, layout, leaf, mentions, shares


def reshape_views_when_it_can(torch):
    x = grid(torch, 4, 6)
    results = (
        x.reshape(-1),
        x.t().reshape(-1),
        x[:, :4].reshape(4, 2, 2),
        x[:, ::2].reshape(12),
        x[:, :4].flatten(),
    )
    return [(shares(x, r), layout(r)) for r in results]


@mentions("stride", "reshape", "[4, -1]")
def view_refuses_to_copy(torch):
    x = grid(torch, 2, 3)
    return attempt(x.t().view, 6), attempt(x.view, 4, -1), layout(x.t().view(3, 2, 1))


def no_op_conversions_return_self(torch):
    x = grid(torch, 3)
    results = (
        x.contiguous(),
        x.to(torch.float32),
        x.float(),
        x.cpu(),
        x.flatten(),
        x.to(x.dtype, copy=True),
        x[:],
    )
    return [(r is x, shares(r, x)) for r in results]


def integer_indexing_gives_a_zero_dim_view(torch):
    x = grid(torch, 2, 3)
    element = x[1, 2]
    element.add_(10)
    x.mul_(2)
    return x, element, layout(element)


def zero_dim_results_are_writable(torch):
    s = torch.tensor(2.0) * torch.tensor(3.0)
    alias = s.view(1)
    s += 1
    return alias, grid(torch, 3).sum().zero_()


def numpy_round_trip_shares(torch):
    a = np.zeros((2, 3), dtype=np.float32)
    shared, copied = torch.from_numpy(a.T), torch.tensor(a)
    a[0, 1] = 5
    shared.numpy()[2, 1] = 7
    shared += 1
    return a, shared, copied, layout(shared)


def from_numpy_refuses_negative_strides(torch):
    a = np.arange(4.0)
    return (
        attempt(torch.from_numpy, a[::-1]),
        attempt(torch.from_numpy, [1.0]),
        layout(torch.from_numpy(a[1::2])),
    )


def elementwise_results_keep_the_input_order(torch):
    p = grid(torch, 2, 3, 4).permute(2, 0, 1)
    c = p.contiguous()
    return [r.stride() for r in (p + 1, p.exp(), p.clone(), p.double(), torch.zeros_like(p), p + c, c + p)]


def results_that_are_always_contiguous(torch):
    t = grid(torch, 3, 4).t()
    return [r.stride() for r in (torch.cat([t, t]), t.cumsum(0), t @ t.t(), t.repeat(1, 2), t.softmax(0))]


def strides_of_size_one_dims(torch):
    x = grid(torch, 2, 3)
    results = x.unsqueeze(0), x.unsqueeze(1), x[..., None], x[:1], x[:, :1], x[:1].t(), x.t().unsqueeze(1)
    return [(layout(r), r.is_contiguous()) for r in results]


def strides_of_empty_tensors(torch):
    e = torch.zeros(2, 0, 3)
    results = e, e.transpose(0, 2), e.reshape(0, 5), grid(torch, 3, 4)[3:]
    return [(layout(r), r.is_contiguous()) for r in results], attempt(e.view, 0, -1)


def writes_to_an_expanded_tensor(torch):
    x = torch.zeros(3)
    e = x.expand(2, 3)
    e[0, 1] = 4
    return layout(e), x.clone(), attempt(e.add_, 1), attempt(e.copy_, grid(torch, 2, 3)), e.fill_(2), x


def partial_overlap_is_refused(torch):
    x = grid(torch, 5)
    return attempt(x[1:].copy_, x[:-1]), attempt(x[1:].add_, x[:-1]), x.add_(x)


def set_repoints_only_one_tensor(torch):
    x, source = torch.zeros(2), grid(torch, 2, 3)
    old = x[:]
    x.set_(source)
    source.add_(1)
    return x, old, layout(x)


def growing_resize_keeps_views_attached(torch):
    x = torch.arange(4.0)
    v = x[1:3]
    x.resize_(100)
    x[1] = 9
    return x[:4], v, layout(x.resize_(2, 1))


def data_assignment_rebinds(torch):
    w, new = leaf(torch, [1.0, 2.0]), grid(torch, 2, 2).double()
    old = w.detach()
    w.data = new
    new.add_(1)
    return w, old, w.is_leaf, w._version


def as_strided_addresses_the_storage(torch):
    v = torch.arange(10.0)[4:6]
    return v.as_strided((2, 3), (1, 2)), v.as_strided((3,), (1,), 0), attempt(v.as_strided, (9,), (1,))


def numpy_views_that_torch_copies(torch):
    x = grid(torch, 2, 3)
    return [
        shares(x, r) for r in (x.flip(0), x.rot90(), x.roll(0), x.repeat(1, 1), torch.cat([x]), x.flatten())
    ]


def base_is_the_root_of_a_view_chain(torch):
    x = grid(torch, 2, 4)
    v = x.t()[1:][0]
    return v._base is x, layout(v), x._base, x.detach()._base, v.clone()._base, v.data_ptr() - x.data_ptr()


def augmented_assignment_writes_through(torch):
    x = grid(torch, 3, 4)
    x[:, :2] += x[:, 3:]
    x[::2, 1:].clamp_(3, 9)
    x.diagonal().neg_()
    return x
