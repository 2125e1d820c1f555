"""The benchmark of per-sample gradients runs, and so its two ways agree."""

import runpy
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "examples" / "benchmarks" / "per_sample.py"


def test_the_benchmark_prints_a_row_for_each_model(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [SCRIPT.name, "--batch", "2", "--rounds", "1"])
    runpy.run_path(str(SCRIPT), run_name="__main__")
    assert [row.split()[0] for row in capsys.readouterr().out.splitlines()] == [
        "model",
        "mlp",
        "wide-mlp",
        "cnn",
    ]
