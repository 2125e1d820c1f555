"""Records of Fourier transforms, and of the ops that make complex tensors and take them apart.

The samples are real, like all others. So an op that needs complex input gets it from `complex`.
"""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from minitorch.testing.cases import DEVICE, WIDE_FLOATS, Call, Name, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Op, Record, Sample


def _op(name: str, sample: Sample, run: Callable[..., Any] | None = None) -> Op:
    def run_and_copy(library: Any, *args: Any, **kwargs: Any) -> Any:
        function = attrgetter(name)(library)
        result = run(library, function, *args, **kwargs) if run else function(*args, **kwargs)
        return result.clone()  # a view from `conj` is a copy in minitorch

    return Op(name, sample, run=run_and_copy, dtypes=WIDE_FLOATS, specials=False, strides=False)


def _of_complex(library: Any, function: Any, real: Any, imag: Any, *args: Any, **kwargs: Any) -> Any:
    return function(library.complex(real, imag), *args, **kwargs)


def _parts(d: Draw) -> Call:
    """Away from zero, and from the negative real axis, where the angle jumps."""
    shape = d.shape()
    return call(d.tensor(shape), d.tensor(d.broadcastable(shape), low=0.25, high=3))


def _norm(d: Draw) -> str | None:
    return d.choice(None, "ortho", "forward", "backward")


def _along_one(d: Draw) -> Call:
    x = d.tensor(d.shape(1, 3, 2, 5))
    return call(x, **d.some(n=d.integer(1, 7), dim=d.dim(x), norm=_norm(d)))


def _along_two(d: Draw) -> Call:
    lengths = d.choice(3, 4, 1, -1), d.integer(1, 6)
    return call(d.tensor(d.shape(2, 3, 2, 4)), **d.some(s=lengths, dim=(0, -1), norm=_norm(d)))


def _shift(d: Draw) -> Call:
    x = d.tensor(d.shape(1, 3))
    return call(x, **d.some(dim=d.dims(x)))


def _frequencies(d: Draw) -> Call:
    return call(d.integer(1, 9), **d.some(d=0.25), dtype=Name(d.dtype), device=DEVICE)


def _window(d: Draw) -> Call:
    return call(d.integer(0, 9), **d.some(periodic=False), dtype=Name(d.dtype), device=DEVICE)


def _framing(d: Draw, length: int) -> dict[str, Any]:
    window = d.tensor((length,), low=0.5, high=1.5)
    return {"win_length": length, "window": window, **d.some(hop_length=2, normalized=True)}


def _stft(d: Draw) -> Call:
    n_fft, signal = d.integer(4, 7), d.tensor((*d.shape(0, 1, 1, 2), d.integer(8, 14)), distinct=True)
    options = d.some(center=False, onesided=False, pad_mode=d.choice("constant", "replicate", "circular"))
    return call(signal, n_fft, **_framing(d, n_fft - d.integer(0, 2)), **options, return_complex=True)


def _istft(d: Draw) -> Call:
    """The window fills its frame, so that every sample is in one."""
    n_fft = d.integer(4, 7)
    shape = (*d.shape(0, 1, 1, 2), d.choice(n_fft // 2 + 1, n_fft), d.integer(2, 5))
    options = d.some(center=False, length=d.integer(2, 14))
    return call(d.tensor(shape), d.tensor(shape), n_fft, **_framing(d, n_fft), **options)


_TRANSFORMS = ("fft", "ifft", "rfft", "irfft")

RECORDS: list[Record] = [
    _op("complex", _parts),
    _op("polar", lambda d: call(*_parts(d).args[::-1])),
    _op("view_as_complex", lambda d: call(d.tensor((*d.shape(0, 3, 1), 2), dense=True))),
    *(
        _op(name, _parts, _of_complex)
        for name in ("view_as_real", "real", "imag", "angle", "sgn", "conj", "conj_physical")
    ),
    *(_op(f"fft.{name}", _along_one) for name in _TRANSFORMS),
    *(_op(f"fft.{name}{dims}", _along_two) for name in _TRANSFORMS for dims in "2n"),
    *(Op(f"fft.{name}", _shift, strides=False) for name in ("fftshift", "ifftshift")),
    *(
        Op(f"fft.{name}", _frequencies, dtypes=WIDE_FLOATS, variants=False)
        for name in ("fftfreq", "rfftfreq")
    ),
    *(
        Op(f"{name}_window", _window, dtypes=WIDE_FLOATS, variants=False)
        for name in ("hann", "hamming", "blackman", "kaiser")
    ),
    _op("stft", _stft),
    _op("istft", _istft, _of_complex),
    Op("angle", lambda d: call(d.tensor()), also=("sgn", "real", "conj"), dtypes=WIDE_FLOATS, order=1),
    *(_op(name, _parts, _of_complex) for name in ("resolve_conj", "resolve_neg")),
    Op("is_conj", lambda d: call(d.tensor()), also=("Tensor.resolve_neg",)),
    Op("Tensor.cfloat", lambda d: call(d.tensor()), also=("Tensor.cdouble",), dtypes=WIDE_FLOATS),
    Op("adjoint", lambda d: call(d.tensor(d.shape(2, 3))), also=("Tensor.mH",)),
    Op("Tensor.H", lambda d: call(d.tensor(d.shape(1, 3)))),
    Op("vdot", lambda d: call(d.tensor((3,)), d.tensor((3,))), dtypes=WIDE_FLOATS),
]
