"""Result dtypes, where NumPy's rules are not torch's."""

from parity_tests.cases.casekit import attempt


def inferred_from_python_data(torch):
    return [torch.tensor(v) for v in (1.5, 2, True, [1, 2.5], [True, 3], [], [[]])]


def python_scalars_only_change_the_category(torch):
    dtypes = (torch.bool, torch.uint8, torch.int32, torch.float16, torch.float64)
    return [torch.ones(2, dtype=d) * s for d in dtypes for s in (True, 3, 0.5)]


def zero_dim_tensors_are_weak(torch):
    wide_float, wide_int = torch.tensor(1.5, dtype=torch.float64), torch.tensor(3)
    small = torch.ones(2, dtype=torch.int16)
    return torch.ones(2) + wide_float, small + wide_int, small + wide_float, wide_float + torch.tensor(1.0)


def int_tensor_with_float_tensor(torch):
    longs = torch.tensor([1, 2])
    return longs + torch.ones(2), longs.int() * torch.ones(2), longs - torch.ones(2, dtype=torch.float16)


def true_division_of_ints(torch):
    a = torch.tensor([7, -7])
    return a / 2, a / a, 3 / a, a.to(torch.int8) / a.to(torch.int8), a // 2, a.div(2, rounding_mode="trunc")


def sums_of_small_ints_and_bools(torch):
    xs = [torch.full((300,), 1, dtype=d) for d in (torch.bool, torch.uint8, torch.int8, torch.int32)]
    return [(x.sum(), x.cumsum(0)[-1]) for x in xs]


def float_functions_of_ints(torch):
    xs = [torch.tensor([1, 4], dtype=d) for d in (torch.uint8, torch.int16, torch.int64)]
    return [(x.sqrt(), x.exp(), x.sigmoid(), x.floor()) for x in xs]


def inplace_cannot_change_the_category(torch):
    ints, floats = torch.tensor([2, 4]), torch.ones(2)
    return (
        attempt(ints.add_, 0.5),
        attempt(ints.div_, 2),
        floats.add_(torch.ones(2, dtype=torch.float64)),
        ints,
    )


def ops_that_refuse_to_promote(torch):
    a = torch.ones(2, 2)
    return attempt(torch.matmul, a, a.double()), attempt(torch.mm, a, a.long()), attempt(a.long().mean)


def bool_arithmetic(torch):
    m = torch.tensor([True, False])
    return m + m, m * m, m + 1, ~m, attempt(lambda: m - m), attempt(lambda: -m), attempt(lambda: 1 - m)


def where_and_cat_promote(torch):
    m, ints = torch.tensor([True, False]), torch.tensor([1, 2])
    return (
        torch.where(m, 1.0, 0),
        torch.where(m, ints, 0.5),
        torch.cat([ints, torch.ones(1)]),
        torch.cat([m, ints]),
    )


def factories_infer_from_arguments(torch):
    return (
        torch.arange(3),
        torch.arange(0, 1, 0.25),
        torch.full((2,), 7),
        torch.full((2,), True),
        torch.eye(2),
    )


def scalars_outside_the_dtype_wrap(torch):
    b = torch.tensor([1, 200], dtype=torch.uint8)
    return b + 300, b * -1, b - 2, -b, b + torch.tensor([1, 1], dtype=torch.int8)


def default_dtype_is_consulted_everywhere(torch):
    torch.set_default_dtype(torch.float64)
    try:
        ints = torch.tensor([1, 2])
        return (
            torch.tensor(0.1),
            torch.zeros(1),
            ints / 3,
            ints * 0.1,
            ints.sqrt(),
            torch.ones(1).float() * 0.1,
        )
    finally:
        torch.set_default_dtype(torch.float32)
