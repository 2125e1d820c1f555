"""Records of the special functions."""

from __future__ import annotations

from minitorch.testing.cases import Call, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Op, Record
from minitorch.testing.records.pointwise import binary, number_first, pointwise, two_tensors, unary, within


def _positive(d: Draw) -> Call:
    """Between the poles at 0, -1, -2 and so on, the gamma function's derivatives are ill-conditioned."""
    return call(d.tensor(low=0.2, high=6))


def _logit(d: Draw) -> Call:
    return call(*within(0, 1)(d).args, **d.some(eps=0.125))


def _along(d: Draw) -> Call:
    x = d.tensor()
    return call(x, d.dim(x))


RECORDS: list[Record] = [
    pointwise("erfc", unary, also=("special.erfc", "special.erf", "special.expit", "special.expm1")),
    pointwise("erfinv", within(-1, 1), also=("special.erfinv", "special.log1p")),
    pointwise("special.ndtr", unary),
    Op("special.log_ndtr", unary),
    pointwise("special.ndtri", within(0, 1)),
    pointwise("lgamma", unary, also=("special.gammaln",), order=0),
    Op("lgamma", _positive),
    Op("digamma", unary, also=("special.digamma", "special.psi"), order=0),
    Op("digamma", _positive),
    Op(
        "polygamma",
        lambda d: call(d.choice(2, 0, 3, 1, -1), *_positive(d).args),
        also=("special.polygamma",),
        variants=False,
    ),
    Op("Tensor.polygamma", lambda d: call(*_positive(d).args, d.choice(2, 0, 3, 1))),
    Op(
        "mvlgamma",
        lambda d: call(d.tensor(low=2, high=6), d.choice(2, 1, 3, 0)),
        also=("special.multigammaln",),
    ),
    pointwise("logit", _logit, also=("special.logit",)),
    pointwise("xlogy", binary, also=("special.xlogy",)),
    pointwise("xlogy", number_first, also=("special.xlog1py",), variants=False),
    pointwise("special.xlog1py", binary),
    pointwise("special.entr", within(0, 2)),
    pointwise("logaddexp", two_tensors),
    Op("sinc", unary, also=("special.sinc",)),
    Op("special.softmax", _along, also=("special.log_softmax", "special.logsumexp"), dtypes=("float32",)),
]
