"""Records of the losses. A sample is the tensors and the options, and serves the function and the module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from minitorch.testing.cases import Call, Shape, TensorSpec, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Layer, Op, Record

Sample = tuple[list[Any], dict[str, Any]]


def _both(function: str, module: str, sample: Callable[[Draw], Sample], legacy: bool = True) -> list[Record]:
    def with_reduction(d: Draw) -> Sample:
        tensors, options = sample(d)
        if legacy and d.integer(0, 7) == 7:
            return tensors, options | d.some(size_average=d.boolean(), reduce=d.boolean())
        return tensors, d.some(reduction="all" if d.rarely() else d.choice("none", "sum")) | options

    def op(d: Draw) -> Call:
        tensors, options = with_reduction(d)
        return call(*tensors, **options)

    def layer(d: Draw) -> tuple[Call, Call]:
        tensors, options = with_reduction(d)
        return call(**options), call(*tensors)

    return [Op(f"nn.functional.{function}", op, specials=False, sums=True), Layer(f"nn.{module}", layer)]


def _pair(d: Draw) -> list[TensorSpec]:
    x = d.tensor()
    return [x, d.tensor(d.broadcastable(x.shape))]


def _weighted(d: Draw) -> Call:
    shape = d.shape()
    weight = d.tensor((*shape, 2) if d.rarely() else shape, low=0.5)
    return call(d.tensor(shape), d.tensor(shape), reduction=d.choice("mean", "sum", "none"), weight=weight)


def _weights(d: Draw, shape: Shape) -> TensorSpec:
    return d.tensor(shape, low=0.5, grad=False)


def _signs(d: Draw, shape: Shape) -> TensorSpec:
    return d.constant(np.random.default_rng(d.integer(0, 255)).choice([1, -1], shape))


def _nll(d: Draw) -> Sample:
    classes, places = d.integer(1, 4), d.shape(max_dims=3)
    x = d.tensor((*places[:1], classes, *places[1:]))
    options = d.some(weight=_weights(d, (classes + d.rarely(),)), ignore_index=d.integer(0, classes))
    return [x, d.index((*places, 2) if d.rarely() else places, classes + d.rarely())], options


def _cross_entropy(d: Draw) -> Sample:
    (x, target), options = _nll(d)
    if d.integer(0, 2) == 2:
        target = d.tensor(x.shape, low=0, high=1)
        options.pop("ignore_index", None)
    return [x, target], options | d.some(label_smoothing=d.choice(0.2, 1.0))


def _binary(d: Draw) -> Sample:
    x = d.tensor(low=0.05, high=2 if d.rarely() else 0.95)
    return [x, d.tensor(x.shape, low=0, high=1)], d.some(weight=_weights(d, d.broadcastable(x.shape)))


def _binary_with_logits(d: Draw) -> Sample:
    x = d.tensor()
    weight, pos_weight = (_weights(d, d.broadcastable(x.shape)) for _ in range(2))
    target = d.tensor((*x.shape, 1) if d.rarely() else x.shape, low=0, high=1)
    return [x, target], d.some(weight=weight, pos_weight=pos_weight)


def _kl_div(d: Draw) -> Sample:
    x = d.tensor()
    target = d.choice(d.tensor(x.shape, low=0.1, high=1), d.tensor(x.shape, low=0, high=1, grad=False))
    return [x, target], d.some(log_target=True, reduction="batchmean")


def _poisson(d: Draw) -> Sample:
    x = d.tensor(low=0.1)
    return [x, d.tensor(x.shape, low=0.1)], d.some(log_input=False, full=True, eps=0.5)


def _gaussian(d: Draw) -> Sample:
    x = d.tensor(d.shape(min_dims=1))
    var = d.tensor(d.choice(x.shape, x.shape[:-1], (*x.shape[:-1], 1), (7,)), low=0.25)
    return [x, d.tensor(x.shape), d.choice(var, var, 2.0)], d.some(full=True, eps=1.0)


def _signed(d: Draw, inputs: int, **options: Any) -> Sample:
    shape = d.shape()
    return [*(d.tensor(shape) for _ in range(inputs)), _signs(d, shape)], d.some(**options)


def _multilabel(d: Draw) -> Sample:
    x = d.tensor(d.shape(1, 3, min_side=1))
    return [x, d.tensor(x.shape, low=0, high=1)], d.some(weight=_weights(d, x.shape[-1:]))


def _cosine(d: Draw) -> Sample:
    shape = (*d.shape(max_dims=1), d.integer(2, 4))
    inputs = [d.tensor(shape, distinct=True) for _ in range(2)]
    return [*inputs, _signs(d, shape[:-1])], d.some(margin=0.3)


def _triplet(d: Draw) -> Sample:
    shape = d.shape(1, 3, min_side=1)
    inputs = [d.tensor(shape, low=low, high=low + 1) for low in d.permutation([0, 1.3, -1.7])]
    return inputs, d.some(margin=d.choice(2.1, 0.0), p=1.0, eps=0.05, swap=True)


def _ctc(d: Draw) -> Sample:
    """A text may be too long for its recording only with `zero_infinity`, or torch's gradient is NaN."""
    samples, letters, moments = d.side(1, 3), d.integer(2, 4), d.integer(1, 7)
    blank, zero_infinity = d.choice(0, letters - 1), d.boolean()
    durations = [d.integer(1, moments) for _ in range(samples)]
    lengths = [d.integer(0, 4 if zero_infinity else (each + 1) // 2) for each in durations]
    rows = [[d.integer(0, letters - 2) + (blank == 0) for _ in range(4)] for _ in range(samples)]
    end_to_end = [letter for row, length in zip(rows, lengths) for letter in row[:length]]
    targets = d.constant(np.array(d.choice(rows, end_to_end), np.int64), "int64")
    shape = (moments, letters) if samples == 1 and d.boolean() else (moments, samples, letters)
    durations[0] += moments * d.rarely()
    options = {"blank": blank, "zero_infinity": zero_infinity}
    return [d.tensor(shape, low=-3, high=0), targets, tuple(durations), tuple(lengths)], options


RECORDS: list[Record] = [
    *_both("mse_loss", "MSELoss", lambda d: (_pair(d), {})),
    *_both("l1_loss", "L1Loss", lambda d: (_pair(d), {})),
    *_both("smooth_l1_loss", "SmoothL1Loss", lambda d: (_pair(d), d.some(beta=d.choice(0.7, 0.0, -1.0)))),
    *_both(
        "huber_loss", "HuberLoss", lambda d: (_pair(d), d.some(delta=d.choice(0.7, 2.0, 0.0))), legacy=False
    ),
    *(Op(f"nn.functional.{name}_loss", _weighted, specials=False) for name in ("mse", "l1", "huber")),
    *_both("nll_loss", "NLLLoss", _nll),
    *_both("cross_entropy", "CrossEntropyLoss", _cross_entropy),
    *_both("binary_cross_entropy", "BCELoss", _binary),
    *_both("binary_cross_entropy_with_logits", "BCEWithLogitsLoss", _binary_with_logits),
    *_both("kl_div", "KLDivLoss", _kl_div),
    *_both("poisson_nll_loss", "PoissonNLLLoss", _poisson),
    *_both("gaussian_nll_loss", "GaussianNLLLoss", _gaussian, legacy=False),
    *_both("ctc_loss", "CTCLoss", _ctc, legacy=False),
    *_both("soft_margin_loss", "SoftMarginLoss", lambda d: _signed(d, 1)),
    *_both("multilabel_soft_margin_loss", "MultiLabelSoftMarginLoss", _multilabel),
    *_both("margin_ranking_loss", "MarginRankingLoss", lambda d: _signed(d, 2, margin=0.5)),
    *_both("hinge_embedding_loss", "HingeEmbeddingLoss", lambda d: _signed(d, 1, margin=0.5)),
    *_both("cosine_embedding_loss", "CosineEmbeddingLoss", _cosine),
    *_both("triplet_margin_loss", "TripletMarginLoss", _triplet),
]
