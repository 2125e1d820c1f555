"""A small sample of torch's own databases. `python -m parity_tests.torchdb` replays all of them."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

# A few entries of each database, and how many the pattern selects.
SAMPLES = [
    ("ops", r"^(mul|cumsum|gather|tril|nn.functional.conv2d)$", 5),
    ("modules", r"^nn.(Linear|LayerNorm|GRUCell)$", 3),
    ("optims", r"(^|\.)(SGD|Adam)$", 2),
]


def replay(*arguments):
    # In a process of its own, because importing the databases changes torch's global settings.
    command = [sys.executable, "-m", "parity_tests.torchdb", *arguments, "--verbose", "--timeout", "120"]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize(("suite", "pattern", "count"), SAMPLES, ids=[sample[0] for sample in SAMPLES])
def test_a_sample_of_the_database_passes(device, suite, pattern, count):
    done = replay(suite, "--only", pattern, "--max-samples", "4", "--device", device, "--min", "100")
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{suite}: {count}/{count} entries pass" in done.stdout
