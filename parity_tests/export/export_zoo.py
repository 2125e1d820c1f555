"""Small functions and layers that every kind of export must get right. Each takes a batch of (4, 6, 6)."""

import math

import numpy as np

import minitorch as mt
import minitorch.nn.functional as F
from minitorch import nn


class Lambda(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def residual(x):
    y = x * 2
    y += x
    return F.relu(y, inplace=True)


def write_through_views(x):
    y = x.clone()
    seen_before = y[:, 1]
    y[:, 1:3, ::2] = x[:, :2, 1::2].exp()
    y.transpose(1, 3)[:, 0].mul_(3)
    y[-1] = 5
    first, second = y[:, :2], y[:, 2:]
    second -= first.clone()
    return y, seen_before, first


def write_to_the_base(x):
    y = x.contiguous() + 1
    view = y.flatten(1)[:, 3:]
    before = view * 1
    y.neg_()
    y.detach().view(-1).add_(1)
    return before, view


def write_where(x):
    y = x.new_zeros(len(x), 4, 6, 6)
    y.copy_(x[:1])
    y[x > 0] = -1.0
    return y, mt.add(x, 1, out=mt.empty_like(x)) if not x.requires_grad else x + 1


def tokens(x):
    return x.flatten(2)[..., :8]


def ids(x):
    return (x[:, 0, 0].detach().abs() * 2).long().clamp(max=3)


def with_statistics(norm):
    norm.running_mean.normal_()
    norm.running_var.uniform_(0.5, 2)
    return norm


def each(*names, of=lambda x: x):
    return lambda x: [getattr(mt, name)(of(x)) for name in names]


FUNCTIONS = {
    "pointwise": each(*"abs atan ceil cos cosh erf exp expm1 floor neg relu round sigmoid sign sin".split()),
    "more pointwise": each("sinh", "tanh", "trunc", "square", "isnan", "isinf", "logical_not"),
    "of positives": each(
        "log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal", of=lambda x: x * x + 1
    ),
    "of fractions": each("acos", "asin", "tan", of=lambda x: x.tanh() * 0.9),
    "arithmetic": lambda x: (x + 1, 2 - x, x.sub(x[0], alpha=3), x / 3, 2**x, x**2, x**3, x.abs() ** x.cos()),
    "three operands": lambda x: (x.addcmul(x, x, value=2), x.addcdiv(x, x.exp()), x.lerp(x * x, 0.3)),
    "division": lambda x: (x // 0.7, x % 0.7, x % -0.7, x.fmod(0.7), x.div(0.7, rounding_mode="trunc")),
    "integers": lambda x: [(n // 2, n % -3, n / 2, n * 0.5, n & 1, n > 0.5) for n in [ids(x) - 2]],
    "bools": lambda x: [
        (a & b, a | b, a ^ b, ~a, a * b, a + b, a == b, a.sum()) for a, b in [(x > 0, x < 1)]
    ],
    "comparisons": lambda x: (x >= 0, x <= x[0], x != x[:1], x.maximum(-x), x.minimum(x[0]), x.clamp(-1, 1)),
    "choosing": lambda x: (mt.where(x > 0, x, 0), mt.where(x > 0, 1, 2), x.masked_fill(x < 0, -math.inf)),
    "casts": lambda x: (x.double() + x, x.int(), x.bool(), x.round(decimals=1)),
    "reductions": lambda x: (x.sum(), x.mean(0), x.mean((1, -1), True), x.prod(1), x.amax((1, 2)), x.min()),
    "statistics": lambda x: (x.var(), x.std(1), x.logsumexp(2), x.norm(), x.norm(1, 1), x.norm(math.inf, 2)),
    "positions": lambda x: (x.max(1), x.min(-1, True), x.argmax(), x.argmin(2), x.topk(2), x.sort(1, True)),
    "scans": lambda x: (x.cumsum(0), (x > 2).any(), (x > -1).all(1), x.softmax(1), x.log_softmax(-1)),
    "views": lambda x: (
        x.flatten(),
        x.reshape(len(x), -1).t(),
        x.permute(3, 0, -2, 1),
        x[:, :1].squeeze(1),
        x[...],
    ),
    "slices": lambda x: (x[0], x[-1, None, 1:], x[:, ::2, -3:], x[1:], x.narrow(0, 0, len(x)), *x.unbind(1)),
    "copies": lambda x: (x.flip(0, 2), x.repeat(2, 1, 1, 1, 2), x[:, :1].expand(-1, 3, 6, 6), x.roll(1, 2)),
    "joining": lambda x: (
        mt.cat([x, x * 2]),
        mt.stack([x, -x], -1),
        *x.split([1, 3], 1),
        x.tril(),
        x.triu(1),
    ),
    "indexing": lambda x: (x[:, [2, 0]], x[mt.arange(len(x)), ids(x)[:, 0]], x.index_select(1, ids(x)[0])),
    "gathering": lambda x: (x[:, :, 0, 0].gather(1, ids(x)), F.one_hot(ids(x), 4)),
    "products": lambda x: (x @ x, x @ x[0, 0, 0], x[0, 0, 0] @ x[0, 0, 1], mt.einsum("bcij,bdij->bcd", x, x)),
    "added products": lambda x: mt.baddbmm(x[:, 0], x[:, 1], x[:, 2], beta=2, alpha=0.5),
    "sizes as numbers": lambda x: (x / len(x), mt.arange(len(x)) * 0.5, mt.ones(len(x), len(x)).tril()),
    "constants": lambda x: x * mt.tensor([1.0, 2, 3, 4, 5, 6]) + mt.from_numpy(np.ones(6, np.float32)),
    "nests": lambda x: {"a": [x + 1, (x * 2,)], "b": x, "again": x},
    "padding": lambda x: [F.pad(x, (1, 2, 0, -1), mode) for mode in ("constant", "reflect", "replicate")],
    "resizing": lambda x: [
        F.interpolate(x, (9, 4), mode=mode) for mode in ("nearest", "bilinear", "bicubic")
    ],
    "shuffling": lambda x: F.pixel_shuffle(x, 2),
    "attention": lambda x: (
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, x > 0.5),
    ),
    "normalize": lambda x: (F.normalize(x), F.cosine_similarity(x, x.exp()), F.glu(x)),
    "views in place": lambda x: (x * 2).unsqueeze_(1).transpose_(0, 2) + 1,
    "residual": residual,
    "write through views": write_through_views,
    "write to the base": write_to_the_base,
    "write where": write_where,
}

ACTIVATIONS = "ELU CELU SELU GELU SiLU Mish ReLU6 LeakyReLU PReLU Hardtanh Hardswish Hardsigmoid Softplus"
LAYERS = {
    **{name: getattr(nn, name) for name in f"{ACTIVATIONS} LogSigmoid Softsign Flatten Dropout".split()},
    "tanh GELU": lambda: nn.GELU("tanh"),
    "Threshold": lambda: nn.Threshold(0.1, 2),
    "Linear": lambda: nn.Sequential(nn.Linear(6, 5), nn.ReLU(inplace=True), nn.Linear(5, 2, bias=False)),
    "Conv1d": lambda: nn.Sequential(
        nn.Flatten(2), nn.Conv1d(4, 2, 3, 2, 1), nn.MaxPool1d(2), nn.AvgPool1d(2)
    ),
    "Conv2d": lambda: nn.Conv2d(4, 6, (3, 2), (2, 1), 1, dilation=(1, 2), groups=2),
    "Conv2d same": lambda: nn.Conv2d(4, 2, 4, padding="same", bias=False),
    "Conv3d": lambda: nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv3d(1, 2, 2), nn.MaxPool3d(2)),
    "ConvTranspose2d": lambda: nn.ConvTranspose2d(4, 2, 3, 2, 1, output_padding=1, groups=2),
    "MaxPool2d": lambda: nn.MaxPool2d(3, 2, 1),
    "MaxPool2d ceil": lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
    "AvgPool2d": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "AvgPool2d ceil": lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True),
    "adaptive": lambda: nn.Sequential(
        nn.AdaptiveAvgPool2d(4), nn.AdaptiveMaxPool2d(3), nn.AdaptiveAvgPool2d(1)
    ),
    "BatchNorm2d": lambda: with_statistics(nn.BatchNorm2d(4)),
    "norms": lambda: nn.Sequential(
        nn.GroupNorm(2, 4), nn.LayerNorm([6, 6]), nn.InstanceNorm2d(4), nn.RMSNorm(6)
    ),
    "Embedding": lambda: Lambda(lambda table, x: table(ids(x)), nn.Embedding(4, 3)),
    "LSTM": lambda: Lambda(
        lambda rnn, x: rnn(tokens(x)), nn.LSTM(8, 3, batch_first=True, bidirectional=True)
    ),
    "GRU": lambda: Lambda(lambda rnn, x: rnn(tokens(x)), nn.GRU(8, 3, batch_first=True)),
    "MultiheadAttention": lambda: Lambda(
        lambda attention, x: attention(*[tokens(x)] * 3, key_padding_mask=x[:, :, 0, 0] > 2),
        nn.MultiheadAttention(8, 2, batch_first=True),
    ),
}
NAMES = [*FUNCTIONS, *LAYERS]


def make(name):
    mt.manual_seed(0)
    return (Lambda(FUNCTIONS[name]) if name in FUNCTIONS else LAYERS[name]()).eval()


def batch(size):
    return mt.randn(size, 4, 6, 6)
