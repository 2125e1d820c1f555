"""The examples and the benchmark that run on several ranks."""

import re
import sys

import pytest
import torch
from launching_ranks import LAUNCHER, MPIEXEC, ROOT, needs_mpi, run

pytestmark = needs_mpi
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("size", [3, pytest.param(2, marks=pytest.mark.slow)])
def test_the_ring_all_reduce_of_the_guide(size):
    ended = run(*LAUNCHER, "--nproc-per-node", size, EXAMPLES / "ring_all_reduce.py")
    assert ended.stdout == f"The ring of {size} agrees with all_reduce.\n", ended.stderr


@pytest.mark.slow
def test_both_ways_train_the_gpt_that_one_process_does(tmp_path):
    script = [sys.executable, EXAMPLES / "distributed_gpt.py", "--quick", "--out"]
    for ended in (
        run(*script, tmp_path / "one", "--ranks", 1, "--ways", "ddp"),
        run(MPIEXEC, "-n", 3, *script, tmp_path / "three"),
    ):
        assert ended.returncode == 0, ended.stderr
        losses = [float(loss) for loss in re.findall(r"step \d+ of 10: loss (\S+)", ended.stdout)]
        assert losses[-1] < losses[0] - 0.5
    expected = torch.load(tmp_path / "one" / "ddp.pt")
    # Adam turns the rounding noise in the keys' bias, whose true gradient is zero, into steps.
    compared = [name for name in expected if not name.endswith("query_key_value.bias")]
    for way in ("ddp", "fully_shard"):
        state = torch.load(tmp_path / "three" / f"{way}.pt")
        assert list(state) == list(expected)
        for name in compared:
            torch.testing.assert_close(state[name], expected[name], rtol=1e-3, atol=1e-4)
        assert len((tmp_path / "three" / f"{way}.txt").read_text("utf-8")) > 40


@pytest.mark.slow
def test_the_benchmark_runs_and_a_quarter_of_the_memory_is_enough():
    ended = run(sys.executable, EXAMPLES / "benchmarks" / "distributed.py", "--quick")
    assert "Throughput of ddp on 2 ranks over one" in ended.stdout, ended.stderr
    assert 25 <= float(re.search(r"on 4 ranks over DDP's: ([\d.]+)%", ended.stdout)[1]) <= 35
