"""The walk through adding an op works as written: its edits are made in a copy, and its commands run."""

import shlex
import shutil
import subprocess
import sys

import pytest
from doc_pages import ROOT, blocks, read

import minitorch

WALK = blocks(read(ROOT / "docs" / "contributing.md").partition("## Add an op")[2])
EDITS = [block.code for block in WALK if block.language == "diff"]
COMMANDS = [line for block in WALK if block.language == "sh" for line in block.code.splitlines()]

# What the page's last table says of the new op.
ELSEWHERE = """
import pytest
import minitorch as torch

class Model(torch.nn.Module):
    def forward(self, x):
        return (x + 1).exp2() * 2

x = torch.tensor([0.0, 2.0])
assert torch.compile(Model(), fullgraph=True)(x).tolist() == [4, 16]
with torch.autocast("cpu"):
    assert x.bfloat16().exp2().dtype is torch.bfloat16
with pytest.raises(torch.onnx.OnnxExporterError, match="exp2"):
    torch.onnx.export(Model(), (x,))
"""


def edited(diff):
    """The file that a diff names, and its new text. Each hunk is one line of the file, and lines to add."""
    header, _, hunks = diff.partition("\n")
    name = header.removeprefix("--- ")
    text = read(ROOT / name)
    for hunk in hunks.split("@@\n"):
        lines = [line[1:] for line in hunk.splitlines(keepends=True)]
        assert text.count(f"\n{lines[0]}") == 1, f"{name} should have this line once: {lines[0]}"
        text = text.replace(f"\n{lines[0]}", "\n" + "".join(lines))
    return name, text


def test_the_edits_fit_the_source():
    assert not hasattr(minitorch, "exp2"), "the page needs another op to add"
    assert len(dict(map(edited, EDITS))) == 3


@pytest.mark.slow
def test_the_new_op_passes(tmp_path):
    for folder in ("minitorch", "parity_tests", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name, text in map(edited, EDITS):
        (tmp_path / name).write_text(text, "utf-8")

    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    list_it, test_it = (shlex.split(command)[1:] for command in COMMANDS)
    python(*list_it)
    assert "`exp2_`" in read(tmp_path / "docs" / "api.md")
    report = python(*test_it, "-rp")
    assert "test_record[cpu-pointwise-exp2]" in report
    assert "test_vmap_equals_a_loop[cpu-pointwise-exp2]" in report
    python("-c", ELSEWHERE)
