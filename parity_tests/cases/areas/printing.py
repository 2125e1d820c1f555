"""How tensors and modules print."""

import math

from parity_tests.cases.casekit import grid, leaf


def float_formats(torch):
    rows = [1.0, 20.0], [0.5, -12.25], [1e-5, 1.0], [1e9, 1.0], [0.5, 600.0], [-0.0, 0.0], 3.14159265
    return [repr(torch.tensor(r)) for r in rows]


def non_finite_values(torch):
    return [repr(torch.tensor(r)) for r in ([math.nan, 1.0], [math.inf, -math.inf, 0.25], math.nan)]


def dtype_suffixes(torch):
    dtypes = torch.bool, torch.uint8, torch.int32, torch.int64, torch.float16, torch.float64
    return [str(torch.tensor([0, 10]).to(d)) for d in dtypes]


def autograd_suffixes(torch):
    x = leaf(torch, [1.0, 2.0])
    return [repr(t) for t in (x, x * 2, x.double().sum(), torch.nn.Parameter(x), x.max(0))]


def empty_tensors(torch):
    return [repr(t) for t in (torch.zeros(0), torch.zeros(2, 0), torch.zeros(0, dtype=torch.int64))]


def wrapping_and_summarising(torch):
    return [
        repr(t) for t in (grid(torch, 30) / 4, torch.arange(1001), grid(torch, 40, 40), grid(torch, 2, 1, 2))
    ]


def sizes_dtypes_and_devices(torch):
    x = torch.zeros(2, 3)
    return repr(x.shape), str(x.shape[1:]), repr(x.dtype), repr(x.device), str(x.device), x.type()


def nested_modules(torch):
    nn = torch.nn
    block = nn.Sequential(nn.Conv2d(1, 2, 3, padding=1, bias=False), nn.ReLU(inplace=True), nn.MaxPool2d(2))
    return repr(nn.Sequential(block, nn.Flatten(), nn.Dropout(0.1), nn.Linear(8, 2)))
