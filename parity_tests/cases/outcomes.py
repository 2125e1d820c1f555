"""Freeze what a case returns into plain data, and find where two such outcomes differ.

Tensors are compared by dtype, shape, requires_grad and values; exceptions by type, and by the key words of
a case marked `@mentions`; the rest by type and equality. In text, "minitorch" reads as "torch".
"""

import re
from collections import namedtuple
from contextlib import suppress

import numpy as np

# (relative, absolute); other dtypes must be equal. The cases are small and well-conditioned, and some are
# about tiny values, so the absolute bounds are tighter than those of minitorch.testing.tolerances.
TOLERANCE = {
    "float": (1e-5, 1e-9),
    "float64": (1e-9, 1e-11),
    "float32": (1e-5, 2e-6),
    "float16": (2e-3, 1e-4),
    "bfloat16": (1.6e-2, 1e-4),
}

Array = namedtuple("Array", "kind dtype shape requires_grad values")
Raised = namedtuple("Raised", "type text words")
Other = namedtuple("Other", "text")


def freeze(value, lib, words):
    """Turn a result into plain data that no longer refers to the library."""

    def text(s):
        return re.sub(rf"\b{re.escape(lib.__name__)}\b", "torch", s)

    def walk(v):
        if v is None or type(v) in (bool, int, float, complex, bytes):
            return v
        if type(v) is str:
            return text(v)
        if isinstance(v, Exception):
            return Raised(type(v).__name__, text(str(v)), {w for w in words if w in str(v)})
        if isinstance(v, getattr(lib, "Tensor", ())):
            dtype = str(v.dtype).rpartition(".")[2]
            return Array("Tensor", dtype, tuple(v.shape), v.requires_grad, np.array(v.tolist()))
        if isinstance(v, (np.ndarray, np.generic)):
            values = np.array(repr(v) if v.dtype == object else v)
            return Array(type(v).__name__, str(v.dtype), v.shape, None, values)
        if isinstance(v, dict):
            return {walk(k): walk(item) for k, item in v.items()}
        if isinstance(v, (list, tuple)) and type(v).__name__ != "Size":
            return (list if isinstance(v, list) else tuple)(map(walk, v))
        return Other(text(repr(v)))

    return walk(value)


def close(want, got, dtype):
    if np.shape(want) != np.shape(got):
        return False
    if dtype not in TOLERANCE:
        return np.array_equal(want, got)
    with suppress(TypeError):
        return np.allclose(got, want, *TOLERANCE[dtype], equal_nan=True)
    return False


def differences(want, got, path="result"):
    """Yield (path, torch's value, the subject's value) wherever the two disagree."""
    if type(want) is not type(got):
        same = False
    elif isinstance(want, Array):
        same = want[:4] == got[:4] and close(want.values, got.values, want.dtype)
    elif isinstance(want, Raised):
        same = want.type == got.type != "NameError" and want.words <= got.words
    elif isinstance(want, float):
        same = close(want, got, "float")
    elif type(want) in (list, tuple, dict):
        keys, got_keys = (list(v if type(v) is dict else range(len(v))) for v in (want, got))
        same = keys == got_keys
        for key in keys if same else ():
            yield from differences(want[key], got[key], f"{path}[{key!r}]")
    else:
        same = want == got
    if not same:
        yield path, want, got


def show(v):
    if isinstance(v, Array):
        grad = " requires_grad" if v.requires_grad else ""
        return f"{v.kind} {v.dtype} {v.shape}{grad} {v.values.tolist()}"
    if isinstance(v, Raised):
        return f"raised {v.type} mentioning {sorted(v.words)}: {v.text}"
    if isinstance(v, Other):
        return v[0]
    if isinstance(v, dict):
        return "{" + ", ".join(f"{k!r}: {show(item)}" for k, item in v.items()) + "}"
    if isinstance(v, (list, tuple)):
        return ("[%s]" if isinstance(v, list) else "(%s)") % ", ".join(map(show, v))
    return repr(v)
