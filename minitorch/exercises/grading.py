"""Grading a folder: this project's tests, run against the student's minitorch in a process of its own.

The tests are the grader's and not the copy's, so a student who edits them changes no grade.
"""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from minitorch.exercises.catalogue import ExerciseError
from minitorch.exercises.folders import exercise_in, locate_tests

__all__ = ["Grades", "Result", "grade"]

SECONDS_PER_TEST = 10.0
_STARTUP_SECONDS = 60  # for importing torch
_EXAMINER = Path(__file__).with_name("examiner.py")


@dataclass
class Result:
    """One test. `where` is the line of the student's code that raised, and `hint` the test's docstring."""

    test: str
    outcome: str = "not run"  # or "passed", "failed", "timed out"
    message: str = ""
    where: str = ""
    hint: str = ""


@dataclass
class Grades:
    """The results of one folder. `error` says why the tests could not run, or could not finish."""

    exercise: str
    passed: int
    total: int
    error: str | None
    results: list[Result]

    @property
    def solved(self) -> bool:
        """Whether every test ran and passed."""
        return self.error is None and self.passed == self.total


def grade(folder: str | Path, tests: Sequence[str] = (), timeout: float = SECONDS_PER_TEST) -> Grades:
    """Run the folder's tests, or else `tests`, giving each `timeout` seconds. This runs the folder's code."""
    folder = Path(folder).resolve()
    exercise = exercise_in(folder)
    located = locate_tests(tests or exercise.tests)
    if not 0 < timeout <= 3600:
        raise ExerciseError(f"the timeout must be more than 0 and at most 3600 seconds, not {timeout}")
    if not (folder / "minitorch" / "__init__.py").is_file():
        raise ExerciseError(f"{folder} has lost its minitorch/ folder, which is what gets graded")
    if missing := [name for name in ("torch", "pytest", "hypothesis") if not importlib.util.find_spec(name)]:
        raise ExerciseError(f"grading needs {' and '.join(missing)}: run `pip install -e '.[test]'`")

    with tempfile.TemporaryDirectory() as scratch:
        log = Path(scratch, "log.jsonl")
        log.touch()
        job = {"folder": str(folder), "functions": exercise.functions, "tests": located, "timeout": timeout}
        error = _examine(json.dumps(job), log, _STARTUP_SECONDS + 10 * timeout)
        records = [json.loads(line) for line in log.read_text(encoding="utf-8").splitlines()]

    results: dict[str, Result] = {}
    for record in records:  # a later record of a test replaces an earlier one
        if "error" in record:
            error = record["error"]
        elif record.get("outcome") == "skipped":
            results.pop(record["test"], None)
        else:
            results[record["test"]] = Result(**record)
    if not results and error is None:
        error = "No test ran, so there is nothing to grade."
    passed = sum(result.outcome == "passed" for result in results.values())
    return Grades(exercise.name, passed, len(results), error, list(results.values()))


def _examine(job: str, log: Path, seconds: float) -> str | None:
    """Run the examiner. Return what went wrong with the process itself, if anything did."""
    environment = os.environ | {
        "MINITORCH_PLAIN_KERNELS": "1",  # or a tuned kernel would do the student's work
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_ADDOPTS": "",
    }
    with tempfile.TemporaryFile() as stderr:
        try:
            status = subprocess.run(
                [sys.executable, "-P", str(_EXAMINER), job, str(log)],
                cwd=log.parent,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # a print inside an endless loop must fill nothing up
                stderr=stderr,
                timeout=seconds,
            ).returncode
        except subprocess.TimeoutExpired:
            return f"Stopped after {seconds:g} seconds. Look for an endless loop, or raise --timeout."
        stderr.seek(max(stderr.seek(0, os.SEEK_END) - 1000, 0))
        last_words = stderr.read().decode(errors="replace").strip()
    return f"The tests stopped with status {status}. {last_words}".strip() if status else None
