"""Read CIFAR's pickles without running anything that they name. torchvision leaves this to `pickle.load`.

A batch is a dictionary of lists, strings and one NumPy array. Even NumPy's own constructors would allocate
whatever a file asks for, so they are replaced by a class that merely keeps what it is given.
"""

from __future__ import annotations

import io
import pickle
import pickletools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from minitorch.core.backend import Array

_MAX_OPCODES = 1_000_000  # a few for each image
_MAX_KEYS = 100
_NUMPY = {
    "numpy.ndarray",
    "numpy.dtype",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
}
# No batch needs these. They call classes, allocate what they claim, or build sets, which can take for ever.
_REFUSED = set("INST OBJ NEWOBJ NEWOBJ_EX EXT1 EXT2 EXT4 BYTEARRAY8 EMPTY_SET FROZENSET".split())


@dataclass(eq=False)
class _NumPyObject:
    """Stands for an array or a dtype: its constructor's first argument, and the state set afterwards."""

    kind: object
    state: object = None


class _Fields(dict[str, Any]):
    """A dictionary with a few text keys. Hashing a deeply nested tuple would crash the interpreter."""

    def __setitem__(self, key: object, value: object) -> None:
        if not isinstance(key, str) or len(self) == _MAX_KEYS:
            raise pickle.UnpicklingError("its keys are not a few names")
        super().__setitem__(key, value)


class _Unpickler(pickle._Unpickler):
    """The pure form of Python's unpickler, whose opcodes can be replaced."""

    dispatch = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def find_class(self, module: str, name: str) -> None:
        """Hand out nothing: `load_reduce` calls nothing."""
        if f"{module}.{name}" not in _NUMPY:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which could run code")

    def load_empty_dictionary(self) -> None:
        self.stack.append(_Fields())

    def load_dict(self) -> None:
        self.pop_mark()  # type: ignore[attr-defined]  # Python marks no items here, and sets them later
        self.load_empty_dictionary()

    def load_build(self) -> None:
        state = self.stack.pop()
        if not isinstance(self.stack[-1], _NumPyObject):
            raise pickle.UnpicklingError("it sets the state of something that is no array")
        self.stack[-1].state = state

    def load_reduce(self) -> None:
        arguments = self.stack.pop()
        self.stack[-1] = _NumPyObject(arguments[0])

    dispatch[pickle.EMPTY_DICT[0]] = load_empty_dictionary  # type: ignore[assignment]
    dispatch[pickle.DICT[0]] = load_dict  # type: ignore[assignment]
    dispatch[pickle.BUILD[0]] = load_build  # type: ignore[assignment]
    dispatch[pickle.REDUCE[0]] = load_reduce  # type: ignore[assignment]


def read_fields(path: Path) -> dict[str, Any]:
    """The dictionary in a file. One that is anything else raises ValueError."""
    content = path.read_bytes()
    try:
        for count, (opcode, _, _) in enumerate(pickletools.genops(content)):  # parses, and runs nothing
            if opcode.name in _REFUSED or count > _MAX_OPCODES:
                raise pickle.UnpicklingError("it holds more than plain lists, strings and an array")
        fields = _Unpickler(io.BytesIO(content), encoding="latin1").load()
    except (pickle.UnpicklingError, EOFError, AttributeError, LookupError, TypeError) as error:
        raise ValueError(str(error) or "it is cut short") from None
    if not isinstance(fields, _Fields):
        raise ValueError("it holds no dictionary")
    return fields


def as_pixels(stand_in: object) -> Array:
    """The array that a `_NumPyObject` describes: for each image, a row of 3 * 32 * 32 bytes."""
    match getattr(stand_in, "state", None):
        case (_, (_, 3072), _NumPyObject(kind="u1"), by_columns, str() | bytes() as data):
            data = data.encode("latin1") if isinstance(data, str) else data  # Python 2 had one type for both
            return np.frombuffer(data, np.uint8).reshape((-1, 3072), order="F" if by_columns else "C")
    raise ValueError("its pixels are not rows of 3072 bytes")
