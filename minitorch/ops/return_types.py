"""The named tuples that `max`, `sort`, `svd` and the like return: `torch.return_types`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from minitorch.core.state import settings
from minitorch.ops.conversion import deliver

if TYPE_CHECKING:
    from minitorch._tensor import Tensor

__all__ = [
    "cummax",
    "cummin",
    "kthvalue",
    "linalg_cholesky_ex",
    "linalg_eigh",
    "linalg_lstsq",
    "linalg_qr",
    "linalg_slogdet",
    "linalg_svd",
    "max",
    "median",
    "min",
    "slogdet",
    "sort",
    "svd",
    "topk",
]

T = TypeVar("T")
Outs: TypeAlias = "Sequence[Tensor] | None"


def named(kind: Callable[..., T], results: Sequence[Tensor], out: Outs) -> T:
    """An op's results under their names, copied to `out` if there is one."""
    if out is None:
        return kind(*results)
    if len(out) != len(results):
        raise TypeError(
            f"out= expected a tuple of {len(results)} elements, one for each result, but got {len(out)}"
        )
    return kind(*map(deliver, results, out))


def _show(result: Any) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in zip(result._fields, result))
    return f"{settings.package_name}.return_types.{type(result).__name__}(\n{fields})"


class Selection(NamedTuple):
    """Some elements of a tensor, and where they were."""

    values: Tensor
    indices: Tensor

    def __repr__(self) -> str:
        return _show(self)


class max(Selection):
    """What `max(dim)` returns."""


class min(Selection):
    """What `min(dim)` returns."""


class median(Selection):
    """What `median(dim)` returns."""


class kthvalue(Selection):
    """What `kthvalue` returns."""


class sort(Selection):
    """What `sort` returns."""


class topk(Selection):
    """What `topk` returns."""


class cummax(Selection):
    """What `cummax` returns."""


class cummin(Selection):
    """What `cummin` returns."""


class slogdet(NamedTuple):
    """What `slogdet` returns."""

    sign: Tensor
    logabsdet: Tensor

    def __repr__(self) -> str:
        return _show(self)


class linalg_slogdet(slogdet):
    """What `linalg.slogdet` returns."""


class linalg_cholesky_ex(NamedTuple):
    """What `linalg.cholesky_ex` returns."""

    L: Tensor
    info: Tensor

    def __repr__(self) -> str:
        return _show(self)


class linalg_eigh(NamedTuple):
    """What `linalg.eigh` returns."""

    eigenvalues: Tensor
    eigenvectors: Tensor

    def __repr__(self) -> str:
        return _show(self)


class linalg_lstsq(NamedTuple):
    """What `linalg.lstsq` returns."""

    solution: Tensor
    residuals: Tensor
    rank: Tensor
    singular_values: Tensor

    def __repr__(self) -> str:
        return _show(self)


class linalg_qr(NamedTuple):
    """What `linalg.qr` returns."""

    Q: Tensor
    R: Tensor

    def __repr__(self) -> str:
        return _show(self)


class linalg_svd(NamedTuple):
    """What `linalg.svd` returns."""

    U: Tensor
    S: Tensor
    Vh: Tensor

    def __repr__(self) -> str:
        return _show(self)


class svd(NamedTuple):
    """What `svd` returns."""

    U: Tensor
    S: Tensor
    V: Tensor

    def __repr__(self) -> str:
        return _show(self)
