"""Ordinary PyTorch scripts must print the same under `python -m minitorch` as they do with torch.

The words must be the same, and so must integers. Other numbers may differ by 0.2%, or by two units of the
last digit printed, since training compounds rounding. The name in `grad_fn=<...>` may differ.
"""

import os
import re
import subprocess
import sys
from decimal import Decimal
from importlib.util import find_spec
from itertools import zip_longest
from pathlib import Path

import pytest

import minitorch
from parity_tests import older_torch
from parity_tests.distributed.launching_ranks import environment

SCRIPTS = sorted(Path(__file__).with_name("scripts").glob("*.py"))
NUMBER = re.compile(r"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
NODE_DETAIL = re.compile(r"(?<=grad_fn=<)\w+|(?<=Backward)\d|NonDynamicallyQuantizable")
WITH_TORCHVISION = f"""
import runpy, sys
sys.path.append({str(Path(__file__).parents[1] / "vision")!r})
import vision_oracle  # which gets torchvision to load beside a CPU build of torch
runpy.run_path(sys.argv[1], run_name="__main__")
"""


def same_number(want, got):
    if want.lstrip("-").isdigit():
        return want == got
    want, got = Decimal(want), Decimal(got)
    last_digit = Decimal(1).scaleb(min(want.as_tuple().exponent, got.as_tuple().exponent, -2))
    return abs(want - got) <= max(2 * last_digit, abs(want) / 500)


def same_line(want, got):
    """Splitting on NUMBER leaves words at the even positions and numbers at the odd ones."""
    lines = want, got.replace("minitorch", "torch")
    lines = map(older_torch.without_the_bias_of_norms, lines)
    want, got = (NUMBER.split(NODE_DETAIL.sub("", line)) for line in lines)
    return (
        len(want) == len(got)
        and all(a.split() == b.split() for a, b in zip(want[::2], got[::2]))
        and all(map(same_number, want[1::2], got[1::2]))
    )


def printed(arguments, folder):
    """The lines that Python prints when run in `folder`, which comes first on its path."""
    folder.mkdir(exist_ok=True)
    path = [str(folder), str(Path(minitorch.__file__).parent.parent), os.environ.get("PYTHONPATH")]
    variables = environment(PYTHONPATH=os.pathsep.join(filter(None, path)))
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0 and done.stdout, done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_a_script_prints_what_it_prints_with_torch(script, tmp_path):
    with_vision = "import torchvision" in script.read_text()
    if with_vision and not find_spec("torchvision"):
        pytest.skip("torchvision is not installed")
    if "torch.distributed" in script.read_text() and not find_spec("mpi4py"):
        pytest.skip("needs the extra `distributed`")
    if "trunc_normal_" in script.read_text() and older_torch.IS_OLDER:
        pytest.skip("an older torch draws truncated normals another way")
    (tmp_path / "ours").mkdir()
    (tmp_path / "ours" / "torch.py").write_text("raise ImportError('real torch is hidden in this run')")
    actual = printed(["-m", "minitorch", script], tmp_path / "ours")
    start = ["-c", WITH_TORCHVISION] if with_vision else []
    expected = printed([*start, script], tmp_path / "theirs")
    for want, got in zip_longest(expected, actual, fillvalue="<no line>"):
        assert same_line(want, got), f"torch:     {want}\nminitorch: {got}"
