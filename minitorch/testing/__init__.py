"""Tools for testing tensor code: `assert_close`, as in `torch.testing`, and parity checks against torch.

`assert_close` needs nothing beyond minitorch. The rest is imported on first use, as it needs Hypothesis
and, to compare with torch, torch. `docs/parity.md` is the guide.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from minitorch.testing.closeness import assert_close

if TYPE_CHECKING:
    from minitorch.testing.adapters import Adapter as Adapter
    from minitorch.testing.adapters import TorchLike as TorchLike
    from minitorch.testing.checking import check as check
    from minitorch.testing.judging import KnownDifference as KnownDifference
    from minitorch.testing.judging import Mismatch as Mismatch
    from minitorch.testing.records import all_records as all_records
    from minitorch.testing.reporting import report as report
    from minitorch.testing.reporting import supported_records as supported_records
    from minitorch.testing.searching import Outcome as Outcome
    from minitorch.testing.searching import check_record as check_record
    from minitorch.testing.searching import replay as replay
    from minitorch.testing.searching import search as search
    from minitorch.testing.strategies import dtypes as dtypes
    from minitorch.testing.strategies import shapes as shapes
    from minitorch.testing.strategies import tensors as tensors

__all__ = ["assert_close"]

_ON_FIRST_USE = {
    "adapters": ("Adapter", "TorchLike"),
    "checking": ("check",),
    "judging": ("KnownDifference", "Mismatch"),
    "records": ("all_records",),
    "reporting": ("report", "supported_records"),
    "searching": ("Outcome", "check_record", "replay", "search"),
    "strategies": ("dtypes", "shapes", "tensors"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _ON_FIRST_USE.items():
            if name in names:
                try:
                    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
                except ModuleNotFoundError as error:
                    message = f"testing.{name} needs {error.name}. Get it with: pip install {error.name}"
                    raise ModuleNotFoundError(message, name=error.name) from None
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
