"""The first lessons check their own answers. Here they run, and all but the last on torch as well."""

import ast
import re
from pathlib import Path

import pytest
import torch

import minitorch

EXAMPLES = Path(__file__).parents[2] / "examples"
LESSONS = sorted((EXAMPLES / "fundamentals").glob("*.py"))
FOR_BOTH = [path for path in LESSONS if "minitorch.dispatch" not in path.read_text("utf-8")]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=[path.stem for path in paths])


def run(source, path, library):
    seed_state = library.get_rng_state()
    try:
        exec(compile(source, str(path), "exec"), {"__name__": "__main__"})
    finally:
        library.set_rng_state(seed_state)


@each(LESSONS)
def test_a_lesson_checks_itself(path, capsys):
    source = path.read_text("utf-8")
    assert any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(source)))
    run(source, path, minitorch)
    assert capsys.readouterr().out


@each(FOR_BOTH)
def test_a_lesson_is_true_of_torch(path, capsys):
    run(
        path.read_text("utf-8").replace("minitorch as torch", "torch").replace("minitorch", "torch"),
        path,
        torch,
    )
    assert capsys.readouterr().out


def test_extending_the_library_takes_only_public_names():
    (path,) = set(LESSONS) - set(FOR_BOTH)
    assert re.findall(r"[. ]_[a-z]\w*", path.read_text("utf-8")) == []


def test_the_readme_lists_every_lesson():
    listed = re.findall(r"\]\(fundamentals/(\S+)\)", (EXAMPLES / "README.md").read_text("utf-8"))
    assert listed == [path.name for path in LESSONS]
