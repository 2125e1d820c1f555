"""Records of the layers that only connect or reshape: `Linear`, `Identity`, `Flatten` and their kin."""

from minitorch.testing.cases import Call, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Layer, Record


def _linear(d: Draw) -> tuple[Call, Call]:
    features = d.side()
    input = d.tensor((*d.shape(max_dims=2), features + d.rarely()))
    return call(features, d.side(), **d.some(bias=False)), call(input)


def _bilinear(d: Draw) -> tuple[Call, Call]:
    batch, (first, second, out) = d.shape(max_dims=2), d.shape(3, 3, min_side=1)
    inputs = d.tensor((*batch, first)), d.tensor((*batch, second + d.rarely()))
    return call(first, second, out, **d.some(bias=False)), call(*inputs)


def _lazy_linear(d: Draw) -> tuple[Call, Call]:
    return call(d.integer(1, 4), **d.some(bias=False)), call(
        d.tensor((*d.shape(max_dims=2), d.integer(1, 4)))
    )


def _flatten(d: Draw) -> tuple[Call, Call]:
    input = d.tensor(d.shape(min_dims=2))
    return call(**d.some(start_dim=d.dim(input), end_dim=d.dim(input))), call(input)


def _unflatten(d: Draw) -> tuple[Call, Call]:
    before, after = d.shape(max_dims=1), d.shape(max_dims=1)
    rows, columns = d.integer(1, 3), d.integer(1, 3)
    dim = d.choice(len(before), -1 - len(after))
    sizes = d.choice((rows, columns), (-1, columns), (rows, 1, -1))
    return call(dim, sizes), call(d.tensor((*before, rows * columns + d.rarely(), *after)))


RECORDS: list[Record] = [
    Layer("nn.Linear", _linear),
    Layer("nn.Bilinear", _bilinear),
    Layer("nn.LazyLinear", _lazy_linear, random=True),  # it draws its weights in the call
    Layer("nn.Identity", lambda d: (call(**d.some(ignored=3)), call(d.tensor()))),
    Layer("nn.Flatten", _flatten),
    Layer("nn.Unflatten", _unflatten),
]
