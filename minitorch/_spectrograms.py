"""The short-time Fourier transform, its inverse, and windows. See PyTorch's `SpectralOps.cpp`.

One transform of a whole recording says which notes were played, but not when. So `stft` cuts the signal
into overlapping frames, and transforms each. A window fades each frame in and out first, because a sharp
cut would show up as noise at every frequency.

    signal   a b c d e f g h      n_fft=4, hop_length=2
    frames   a b c d
                 c d e f
                     e f g h
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Unpack

import numpy as np

from minitorch import fft
from minitorch._autocast import autocasts
from minitorch._runtime.warning import warn
from minitorch._tensor import Tensor
from minitorch.core import dtypes
from minitorch.core.devices import device as Device
from minitorch.dispatch import composite
from minitorch.nn.functional import pad
from minitorch.ops.complex_numbers import view_as_real
from minitorch.ops.creation import Options, arange, placement, with_options
from minitorch.ops.fourier import resized
from minitorch.ops.from_data import tensor

__all__ = ["blackman_window", "hamming_window", "hann_window", "istft", "kaiser_window", "stft"]


def _placement(length: int, options: Options) -> tuple[dtypes.dtype, Device]:
    dtype, device = placement(options)
    if length < 0 or not dtype.is_inexact:
        raise RuntimeError(
            f"a window needs window_length >= 0 and a floating point dtype, not {length} and {dtype}"
        )
    return dtype, device


def _sum_of_cosines(weights: Sequence[float], length: int, periodic: bool, options: Options) -> Tensor:
    """A periodic window is a symmetric one of one more sample, less the last: copies of it add up evenly."""
    dtype, device = _placement(length, options)
    angles = arange(length, dtype=dtypes.float64, device=device)
    if length <= 1:
        return with_options((angles + 1).to(dtype), options)
    angles *= 2 * math.pi / (length if periodic else length - 1)
    terms = [weight * (k * angles).cos() for k, weight in enumerate(weights)]
    return with_options(sum(terms[1:], terms[0]).to(dtype), options)


@composite
def hann_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """One period of a cosine, from 0 up to 1 and back. The usual window for `stft`."""
    return _sum_of_cosines((0.5, -0.5), window_length, periodic, options)


@composite
def hamming_window(
    window_length: int,
    periodic: bool = True,
    alpha: float = 0.54,
    beta: float = 0.46,
    **options: Unpack[Options],
) -> Tensor:
    """`alpha - beta * cos`: like `hann_window`, but its ends stay a little above 0."""
    return _sum_of_cosines((alpha, -beta), window_length, periodic, options)


@composite
def blackman_window(window_length: int, periodic: bool = True, **options: Unpack[Options]) -> Tensor:
    """A narrower window than Hann's, which leaks less into far frequencies and blurs near ones more."""
    return _sum_of_cosines((0.42, -0.5, 0.08), window_length, periodic, options)


@composite
def kaiser_window(
    window_length: int, periodic: bool = True, beta: float = 12.0, **options: Unpack[Options]
) -> Tensor:
    """A window whose width is a setting: the larger `beta`, the narrower."""
    dtype, device = _placement(window_length, options)
    length = window_length + 1 if periodic and window_length > 1 else window_length
    return with_options(tensor(np.kaiser(length, beta)[:window_length], dtype=dtype, device=device), options)


def _hop_and_window(
    op: str, input: Tensor, n_fft: int, hop_length: int | None, win_length: int | None, window: Tensor | None
) -> tuple[int, Tensor]:
    """The step from frame to frame, and the window with zeros on both sides to fill a frame."""
    hop = n_fft // 4 if hop_length is None else hop_length
    length = n_fft if win_length is None else win_length
    if hop <= 0 or not 0 < length <= n_fft:
        raise RuntimeError(
            f"{op}: expected hop_length > 0 and 0 < win_length <= n_fft, but got hop_length={hop}, "
            f"win_length={length} and n_fft={n_fft}"
        )
    if window is None:
        warn(f"A window was not provided to {op}, so frames are cut sharply; pass hann_window(n_fft)")
        window = input.new_ones(length, dtype=input.dtype.to_real())
    if window.shape != (length,):
        raise RuntimeError(
            f"{op}: expected a 1D window tensor of size win_length={length}, not {list(window.shape)}"
        )
    before = (n_fft - length) // 2
    return hop, pad(window, (before, n_fft - length - before))


@autocasts(cpu="float32")
@composite
def stft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Tensor:
    """The transform of each frame of a signal, or of a batch of signals: (..., frequencies, frames).

    With `center`, the signal is padded so that frame t has its middle at `t * hop_length`. For a real signal
    the result is `onesided` by default, as that of `rfft`.
    """
    if input.ndim not in (1, 2) or not input.dtype.is_inexact:
        raise RuntimeError(
            f"stft: expected a 1D or 2D tensor of floating point or complex values, not {input.dtype} of "
            f"shape {list(input.shape)}"
        )
    hop, weights = _hop_and_window("stft", input, n_fft, hop_length, win_length, window)
    is_complex = input.is_complex() or weights.is_complex()
    if return_complex is None and not is_complex:
        raise RuntimeError("stft requires the return_complex parameter be given for real inputs; pass True")
    if onesided and is_complex:
        raise RuntimeError("stft: Cannot have onesided output if window or input is complex")
    if center and align_to_window is not None:
        raise RuntimeError("stft: align_to_window should only be set when center = false")
    if center:
        input = pad(input.unsqueeze(0), (n_fft // 2,) * 2, pad_mode).squeeze(0)
    if input.shape[-1] < n_fft:
        raise RuntimeError(f"stft: expected 0 < n_fft <= {input.shape[-1]}, the signal's length, not {n_fft}")
    if align_to_window:
        input = pad(input, ((n_fft - (win_length or n_fft)) // 2,) * 2)

    transform = fft.fft if is_complex or onesided is False else fft.rfft
    result = transform(input.unfold(-1, n_fft, hop) * weights, norm="ortho" if normalized else None).mT
    return view_as_real(result) if return_complex is False else result


def _overlap_and_add(frames: Tensor, hop: int) -> Tensor:
    """The opposite of `unfold`: lay the frames back in their places, and add up where they overlap."""
    *batch, count, size = frames.shape
    places = arange(size + hop * (count - 1), device=frames.device)
    signal = frames.new_zeros(*batch, len(places))
    return signal.index_add(-1, places.unfold(0, size, hop).flatten(), frames.flatten(-2))


@composite
def istft(
    input: Tensor,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Tensor | None = None,
    center: bool = True,
    normalized: bool = False,
    onesided: bool | None = None,
    length: int | None = None,
    return_complex: bool = False,
) -> Tensor:
    """The signal whose `stft`, with the same arguments, is nearest to the input. `length` cuts or pads it."""
    if not input.is_complex() or input.ndim not in (2, 3) or not input.numel():
        raise RuntimeError(
            "istft requires a complex-valued input tensor of 2 or 3 dimensions, as from stft with "
            f"return_complex=True, not {input.dtype} of shape {list(input.shape)}"
        )
    hop, weights = _hop_and_window("istft", input, n_fft, hop_length, win_length, window)
    onesided = input.shape[-2] != n_fft if onesided is None else onesided
    expected = n_fft // 2 + 1 if onesided else n_fft
    if input.shape[-2] != expected or hop > (win_length or n_fft):
        raise RuntimeError(
            f"istft: expected the frequency dimension to be {expected} and hop_length <= win_length, but "
            f"got {input.shape[-2]} frequencies and hop_length={hop}"
        )
    if onesided if return_complex else weights.is_complex():
        raise RuntimeError("istft: a complex result or window needs return_complex=True and onesided=False")

    transform = fft.ifft if return_complex else fft.irfft
    frames = transform(input.mT, n_fft, norm="ortho" if normalized else None)
    # Each sample has now met the window twice in every frame that holds it, which the division undoes.
    signal = _overlap_and_add(frames * weights, hop)
    coverage = _overlap_and_add((weights * weights).expand(input.shape[-1], n_fft), hop)
    start = n_fft // 2 if center else 0
    kept = slice(start, len(coverage) - start if length is None else start + length)
    if not coverage.is_meta and (coverage[kept].abs() < 1e-11)._unbatched().any():
        raise RuntimeError(
            "istft: the window overlap add min is zero, so some samples are in no frame. Use center=True, a "
            "shorter hop_length, or a window that is not zero at its ends."
        )
    result = signal[..., kept] / coverage[kept]
    if length is not None and length > result.shape[-1]:
        warn("The length of signal is shorter than the length parameter, so it is padded with zeros")
        return resized(result, result.ndim - 1, length)
    return result
