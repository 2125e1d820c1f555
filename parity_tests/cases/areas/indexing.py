"""Reading and writing through indices."""

from parity_tests.cases.casekit import attempt, grads, grid, leaf, mentions, shares


def int_and_list_around_a_slice(torch):
    """NumPy counts the int as an advanced index and transposes the result; torch does not."""
    x = grid(torch, 2, 3, 4)
    return x[1, :, [0, 2]], x[[0, 1], :, 2], x[0, ..., torch.tensor([3])]


def separated_index_tensors_go_first(torch):
    x, i = grid(torch, 2, 3, 4), torch.tensor([[0], [1]])
    return x[i, :, [1, 2, 3]], x[:, i, [1, 2, 3]], x[:, [0, 1], None, [1, 2]]


def zero_dim_tensor_index_acts_as_an_int(torch):
    x, one = grid(torch, 2, 3, 4), torch.tensor(1)
    return x[one, :, [0, 1]], shares(x, x[one]), shares(x, x[[1]]), x[0, 0, one:]


def bool_masks(torch):
    x = grid(torch, 2, 3, 2)
    m = torch.tensor([[True, False, True], [False, False, True]])
    return x[m], x[:, m[0]], x[x > 99], x[[False, True]], attempt(lambda: x[m.t()])


def python_bools_add_a_dim(torch):
    x = grid(torch, 2, 3)
    return x[True], x[False], x[:, True, 0], x[torch.tensor(True)]


@mentions("step")
def negative_step_is_refused(torch):
    x = grid(torch, 4)
    return attempt(lambda: x[::-1]), attempt(lambda: x[::0]), x[3:1], x[-9:9:3]


@mentions("out of bounds", "too many indices")
def out_of_range_indices(torch):
    x = grid(torch, 2, 3)
    return [attempt(x.__getitem__, i) for i in (2, (0, -4), (0, 0, 0), [5])], attempt(x.sum, 2)


def invalid_index_types(torch):
    x = grid(torch, 3)
    return [
        attempt(x.__getitem__, i) for i in (1.0, torch.tensor([1.0]), torch.tensor([1], dtype=torch.int16))
    ]


def duplicate_indices_accumulate_gradient(torch):
    return grads(torch, lambda x: x[[0, 2, 0, -3]], [1.0, 2.0, 3.0])


def duplicate_indices_add_once_unless_accumulating(torch):
    x, i = torch.zeros(3), torch.tensor([1, 1, 2])
    x[i] += 1
    return x, torch.zeros(3).index_put_((i,), torch.ones(3), accumulate=True)


def setitem_broadcasts_and_drops_leading_ones(torch):
    x = torch.zeros(3, 2)
    x[0] = torch.ones(1, 1, 2)
    x[1:] = torch.tensor([[2.0], [3.0]])
    return x, attempt(x.__setitem__, 0, torch.ones(3))


def setitem_casts_only_for_basic_indices(torch):
    x = torch.zeros(4, dtype=torch.int64)
    x[0] = 2.9
    x[1:3] = torch.tensor([-1.7, 5.5])
    return x.clone(), attempt(x.__setitem__, [0, 3], torch.tensor([1.5, 2.5]))


def setitem_gradient_reaches_both_sides(torch):
    def fn(x, v):
        y = x * 2
        y[:, 1:] = v
        return y

    return grads(torch, fn, grid(torch, 2, 3), [5.0, 6.0])


def masked_setitem_makes_a_constant_differentiable(torch):
    def fn(v):
        y = torch.zeros(2, 2)
        y[torch.tensor([[True, False], [True, True]])] = v
        return y

    return grads(torch, fn, [1.0, 2.0, 3.0]), grads(torch, fn, 4.0)


def gather_does_not_broadcast_or_wrap(torch):
    x = grid(torch, 3, 3)
    return grads(torch, lambda t: t.gather(1, torch.tensor([[2, 2]])), x), attempt(
        x.gather, 1, torch.tensor([[-1]])
    )


def changing_an_index_before_backward(torch):
    x, i = leaf(torch, [1.0, 2.0, 3.0]), torch.tensor([0, 1])
    y = x[i].sum()
    i[0] = 2
    return attempt(y.backward), x.grad
