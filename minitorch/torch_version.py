"""The version of torch that minitorch mirrors, as a string that compares the way `torch.__version__` does."""

import math
import operator
import re
from collections.abc import Callable
from typing import Any

__all__ = ["MIRRORED_VERSION", "TorchVersion"]

_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)(\.?(?:a|b|rc|dev)\d*)?(\.post\d*)?(?:\+[\w.]+)?")


def _rank(version: object) -> tuple[float, ...] | None:
    """Numbers that sort as versions do: 1.9 < 1.10.0rc1 < 1.10 == 1.10.0. None if this is no version."""
    text = ".".join(map(str, version)) if isinstance(version, tuple | list) else str(version)
    match = _VERSION.fullmatch(text)
    if match is None or isinstance(version, int | float):
        return None
    release = [int(part) for part in match[1].split(".")]
    return (*release, *[0] * (4 - len(release)), -math.inf if match[2] else bool(match[3]))


def _comparison(compare: Callable[[Any, Any], bool]) -> Callable[[str, object], bool]:
    def method(self: str, other: object) -> bool:
        mine, theirs = _rank(self), _rank(other)
        return compare(mine, theirs) if mine and theirs else compare(str(self), other)

    return method


class TorchVersion(str):
    """A version that compares by number with strings and tuples: `TorchVersion("2.13.0") > "2.9"`."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__ = _comparison(operator.eq)
    __ne__ = _comparison(operator.ne)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)


MIRRORED_VERSION = TorchVersion("2.13.0")
