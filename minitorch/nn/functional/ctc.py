"""The loss of speech recognition, like `torch.nn.functional.ctc_loss` (Graves et al., 2006).

A model gives a letter, or a *blank*, for each moment of a recording. Merging repeats and then dropping the
blanks turns such a path into a text, and many paths give the same one:

    c c - a t      - c a a t      c a t - -        are all "cat"

The loss is minus the logarithm of their total probability. Write the text with blanks around each letter,
`- c - a - t -`. At each moment a path stays where it is, moves on by one place, or skips a blank between two
letters that differ. So the totals for one moment follow from those for the last, and autograd does the rest.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import minitorch
from minitorch import Tensor
from minitorch._autocast import autocasts
from minitorch.dispatch import composite
from minitorch.nn.functional.padding import pad
from minitorch.nn.functional.precision import widened
from minitorch.nn.functional.reduction import checked_reduction, reduced
from minitorch.ops.numbers import floats_only

__all__ = ["ctc_loss"]

Lengths = Tensor | Sequence[int]
NEVER = -1e30  # the logarithm of 0, but finite, so that no gradient is NaN


def _as_list(lengths: Lengths, name: str, count: int, most: int) -> list[int]:
    given = minitorch.as_tensor(lengths, device="cpu").flatten()
    values: list[int] = given.tolist()
    if given.is_floating_point() or len(values) != count or not all(0 <= each <= most for each in values):
        raise RuntimeError(
            f"ctc_loss: {name} must be one integer from 0 to at most {most} for each of {count} samples, "
            f"but got {values}"
        )
    return values


def _with_blanks(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """A row for each text, with a blank before each letter and as many after the last as fill the row."""
    if targets.ndim not in (1, 2) or len(targets) != (sum(lengths) if targets.ndim == 1 else len(lengths)):
        raise RuntimeError(
            f"ctc_loss: targets must have a row for each sample, or be all {sum(lengths)} letters end to "
            f"end, but their shape is {list(targets.shape)}"
        )
    texts = targets.split(lengths) if targets.ndim == 1 else targets.unbind()
    rows = targets.new_full((len(lengths), 2 * max(lengths) + 1), blank, dtype=minitorch.int64)
    for row, (text, length) in enumerate(zip(texts, lengths)):
        rows[row, 1 : 2 * length : 2] = text[:length].detach()
    return rows


def _moved_on(totals: Tensor, places: int) -> Tensor:
    return pad(totals, (places, 0), value=NEVER)[:, :-places]


def _log_likelihoods(log_probs: Tensor, rows: Tensor, is_heard: Tensor, ends: Tensor) -> Tensor:
    """`ends` is the place of the blank after each text's last letter."""
    scores = log_probs.gather(2, rows.expand(len(log_probs), -1, -1)).clamp(min=NEVER)
    may_skip = rows != pad(rows, (2, 0))[:, :-2]
    totals = scores.new_full(rows.shape, NEVER)
    totals[:, 0] = 0
    for now, heard in zip(scores, is_heard):
        ways = minitorch.stack([totals, _moved_on(totals, 1), _moved_on(totals, 2).where(may_skip, NEVER)])
        totals = (ways.logsumexp(0) + now).where(heard, totals)
    # A path ends on the last letter or on the blank after it.
    return minitorch.cat([totals.gather(1, ends), _moved_on(totals, 1).gather(1, ends)], 1).logsumexp(1)


@autocasts(cpu="float32", cuda="float32")
@composite
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Lengths,
    target_lengths: Lengths,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """`log_probs` is a `log_softmax` of (moments, [samples,] letters). The mean is per letter of a text."""
    reduction = checked_reduction(None, None, reduction)
    if floats_only(log_probs, "ctc_loss").ndim == 2:
        losses = ctc_loss(
            log_probs[:, None], targets, input_lengths, target_lengths, blank, reduction, zero_infinity
        )
        return losses.squeeze(0)
    if log_probs.ndim != 3 or not log_probs.numel() or not 0 <= blank < log_probs.shape[2]:
        raise RuntimeError(
            f"ctc_loss needs log_probs of shape (moments, [samples,] letters) and a blank in label range, "
            f"not {list(log_probs.shape)} and {blank}"
        )
    (moments, samples, _), device = log_probs.shape, log_probs.device
    durations = minitorch.tensor(_as_list(input_lengths, "input_lengths", samples, moments), device=device)
    letters = _as_list(target_lengths, "target_lengths", samples, targets.size(-1))
    lengths = minitorch.tensor(letters, device=device)
    is_heard = (minitorch.arange(moments, device=device)[:, None] < durations)[:, :, None]

    wide = widened(log_probs).where(is_heard, 0)  # the padding may hold anything
    rows = _with_blanks(targets, letters, blank).to(device)
    losses = -_log_likelihoods(wide, rows, is_heard, 2 * lengths[:, None])
    # Torch's gradient includes that of the total probability, which a `log_softmax` cancels.
    total = wide.exp().sum((0, 2))
    is_impossible = losses > -NEVER / 2  # as for a text that is longer than its recording
    losses = losses + (total - total.detach())
    if zero_infinity:
        losses = losses.masked_fill(is_impossible, 0)
    else:  # a product, so that the gradient is not finite either, and a check for that skips the step
        losses = losses * minitorch.ones_like(losses).masked_fill(is_impossible, math.inf)
    if reduction == "mean":
        losses = losses / lengths.clamp(min=1)
    return reduced(losses, reduction).to(log_probs.dtype)
