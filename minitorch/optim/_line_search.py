"""A line search for L-BFGS: how far to go along a direction in which the loss falls.

It follows algorithms 3.5 and 3.6 of Nocedal and Wright, "Numerical Optimization". A step is accepted when
it meets the strong Wolfe conditions: the loss has fallen enough, and the slope has flattened enough.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from minitorch import Tensor

ENOUGH_DECREASE = 1e-4  # as a share of the fall that the slope at the start promises
FLAT_ENOUGH = 0.9  # as a share of the slope at the start
SMALLEST_MOVE = 1e-9


class Trial(NamedTuple):
    """What was found at `distance` along the direction."""

    distance: float
    loss: float
    slope: float
    grad: Tensor


def strong_wolfe(
    try_at: Callable[[float], Trial], start: Trial, guess: float, reach: float, budget: int
) -> Trial:
    """Search from `start`, first at `guess` and then at up to `budget` more distances.

    `reach` is the most that any parameter moves in one unit of distance.
    """

    def too_high(trial: Trial) -> bool:
        return trial.loss > start.loss + ENOUGH_DECREASE * trial.distance * start.slope

    def flat(trial: Trial) -> bool:
        return abs(trial.slope) <= -FLAT_ENOUGH * start.slope

    # Stride out until an acceptable step is known to lie between the last two trials.
    before, trial, used = start, try_at(guess), 0
    while used < budget:
        if too_high(trial) or (used > 1 and trial.loss >= before.loss):
            break
        if flat(trial):
            return trial
        if trial.slope >= 0:
            break
        nearest = trial.distance + 0.01 * (trial.distance - before.distance)
        before, trial = trial, try_at(_cubic_minimum(before, trial, nearest, 10 * trial.distance))
        used += 1
    else:
        return start if start.loss <= trial.loss else trial

    # Narrow that interval, which always has the best trial so far at one end.
    best, other = (before, trial) if before.loss <= trial.loss else (trial, before)
    crept = False
    for _ in range(budget - used):
        left, right = sorted((best.distance, other.distance))
        if (right - left) * reach < SMALLEST_MOVE:
            break
        distance, margin = _cubic_minimum(best, other, left, right), 0.1 * (right - left)
        # A trial close to an end narrows the interval very little, so it is not allowed twice running.
        near_an_end = min(distance - left, right - distance) < margin
        crept = near_an_end and not crept and left < distance < right
        if not crept:
            distance = min(max(distance, left + margin), right - margin)

        trial = try_at(distance)
        if too_high(trial) or trial.loss >= best.loss:
            best, other = (best, trial) if best.loss <= trial.loss else (trial, best)
        elif flat(trial):
            return trial
        else:
            overshot = trial.slope * (other.distance - best.distance) >= 0
            best, other = trial, best if overshot else other
    return best


def _cubic_minimum(a: Trial, b: Trial, low: float, high: float) -> float:
    """Where, in [low, high], the cubic with both trials' losses and slopes has its minimum (eq. 3.59)."""
    a, b = sorted((a, b), key=lambda trial: trial.distance)
    width = b.distance - a.distance
    try:
        d1 = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        d2 = math.sqrt(d1 * d1 - a.slope * b.slope)
        minimum = b.distance - width * ((b.slope + d2 - d1) / (b.slope - a.slope + 2 * d2))
    except (ValueError, ZeroDivisionError):  # this cubic has no minimum
        minimum = math.nan
    return (low + high) / 2 if math.isnan(minimum) else min(max(minimum, low), high)
