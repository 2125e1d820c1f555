"""Small behaviours that are easy to get wrong, each run in both libraries, on the CPU.

A case is a public function `def name(torch)` in a file of areas/; casekit.py has tools for writing one.
"""

import importlib
import inspect
import warnings
from pathlib import Path

import pytest
import torch

import minitorch
from parity_tests.cases.outcomes import differences, freeze, show


def collect():
    for file in sorted(Path(__file__).with_name("areas").glob("*.py")):
        area = importlib.import_module(f"parity_tests.cases.areas.{file.stem}")
        for name, case in vars(area).items():
            if inspect.isfunction(case) and case.__module__ == area.__name__ and not name.startswith("_"):
                marks = [pytest.mark.slow] if file.stem == "scale" else []
                yield pytest.param(case, id=f"{file.stem}.{name}", marks=marks)


def run(case, library):
    """The case's frozen result, and its warnings by category."""
    words = getattr(case, "words", ())
    library.manual_seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = freeze(case(library), library, words)
        except Exception as error:
            result = freeze(error, library, words)
        finally:
            library.set_grad_enabled(True)
            library.set_default_dtype(library.float32)
            library.set_printoptions(profile="default")
    return result, {warning.category.__name__: str(warning.message) for warning in caught}


@pytest.fixture
def torch_always_warns():
    """Else torch gives some warnings once per process, and an earlier test may have had them."""
    torch.set_warn_always(True)
    yield
    torch.set_warn_always(False)


@pytest.mark.parametrize("case", list(collect()))
def test_case(case, torch_always_warns):
    expected, allowed = run(case, torch)
    actual, warned = run(case, minitorch)
    found = [
        f"{path}\n  torch:     {show(theirs)[:600]}\n  minitorch: {show(ours)[:600]}"
        for path, theirs, ours in differences(expected, actual)
    ]
    found += [f"only minitorch warns: {kind}: {text}" for kind, text in warned.items() if kind not in allowed]
    assert not found, "\n".join(found)
