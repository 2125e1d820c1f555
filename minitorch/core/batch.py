"""What a storage holds, in place of an array, under `vmap`. PyTorch's counterpart is `BatchedTensorImpl`.

A batched tensor has the geometry of one example, and stands for that geometry in each of several
stretches of another storage. So every view of it is batched too, and no view needs to know:

    storage   [ a b c | d e f | g h i ]     size 3, and a step of three cells
    x[1:]         b c     e f     h i       shape (2,), offset 1

Only the mode in `minitorch.func` computes with one.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:
    from minitorch.core.storage import UntypedStorage


@dataclass(slots=True, eq=False)
class Batch:
    """The memory of `size` examples."""

    level: object  # the call of `vmap` that it belongs to
    size: int
    storage: UntypedStorage  # of all the examples; under two vmaps, it holds a Batch in turn
    step: int  # bytes from one example to the next
    nbytes: int  # that one example may reach

    def __getattr__(self, name: str) -> NoReturn:
        """Whoever takes this for an array ends up here."""
        raise RuntimeError(
            "Cannot access the data of a tensor that vmap has batched: it stands for many examples. If it "
            "escaped from the vmapped function, through a global or an attribute, return it instead."
        )
