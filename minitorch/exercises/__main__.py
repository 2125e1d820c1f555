"""The command line: `python -m minitorch.exercises list | start | grade`."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from minitorch.exercises import EXERCISES, Exercise, ExerciseError, Grades, grade, start
from minitorch.exercises.blanking import find
from minitorch.exercises.grading import SECONDS_PER_TEST

COMMAND = "python -m minitorch.exercises"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(COMMAND, description="Rebuild a part of minitorch, and have it graded.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("list", help="show the exercises")

    starting = commands.add_parser("start", help="copy the project, with an exercise's functions blank")
    starting.add_argument("name", help=f"one of {', '.join(EXERCISES)}; or a new name, with --blank")
    starting.add_argument("folder", type=Path, help="a new or empty folder")
    many: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    starting.add_argument("--blank", metavar="FILE::NAME", help="the functions of your own exercise", **many)
    starting.add_argument("--tests", metavar="TEST", help="its tests, as pytest names them", **many)

    grading = commands.add_parser("grade", help="run the exercise's tests against a folder")
    grading.add_argument("folder", type=Path)
    grading.add_argument("--json", action="store_true", help="print the grades as JSON")
    grading.add_argument("--tests", metavar="TEST", help="run these, whatever the folder says", **many)
    grading.add_argument("--timeout", type=float, default=SECONDS_PER_TEST, help="seconds for each test")
    return parser


def _chosen(name: str, functions: list[str], tests: list[str]) -> Exercise:
    if functions and tests:
        return Exercise(name, tuple(functions), tuple(tests))
    if functions or tests:
        raise ExerciseError("an exercise of your own needs both --blank and --tests")
    if name not in EXERCISES:
        raise ExerciseError(f"there is no exercise {name!r}; choose from {', '.join(EXERCISES)}")
    return EXERCISES[name]


def _show_task(exercise: Exercise, folder: Path) -> None:
    if exercise.chapter is not None:
        print(f"{exercise.summary}. Chapter {exercise.chapter} of docs/guide/ explains the ideas.\n")
    print("Write these, from their docstrings:")
    for function in exercise.functions:
        file, _, name = function.partition("::")
        line = find((folder / file).read_text(encoding="utf-8"), name).lineno
        print(f"  {folder / file}:{line}  {name}")
    print(f"\nThen run: {COMMAND} grade {shlex.quote(str(folder))}")


def _show_grades(grades: Grades) -> None:
    explained = set()
    for result in grades.results:
        # One unwritten function fails many tests in the same way, and saying so once is enough.
        repeated = (result.message, result.where) in explained
        print(f"{result.outcome:9}  {result.test.rpartition('::')[2]}" + "  (as above)" * repeated)
        if result.message and not repeated:
            explained.add((result.message, result.where))
            details = {"": result.message, "at ": result.where, "hint: ": result.hint}
            for line in (label + text for label, text in details.items() if text):
                wrapped = textwrap.fill(line, 98, break_long_words=False, break_on_hyphens=False)
                print(textwrap.indent(wrapped, " " * 11))
    if grades.error:
        print(grades.error)
    print(f"\n{grades.exercise}: {grades.passed} of {grades.total} passed." + " Solved!" * grades.solved)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. The status is 1 for an exercise that is not solved yet, and 2 for a wrong command."""
    args = _parser().parse_args(argv)
    try:
        if args.command == "list":
            for exercise in EXERCISES.values():
                print(f"{exercise.name:13} chapter {exercise.chapter}  {exercise.summary}")
        elif args.command == "start":
            exercise = _chosen(args.name, args.blank, args.tests)
            start(exercise, args.folder)
            _show_task(exercise, args.folder)
        else:
            grades = grade(args.folder, args.tests, args.timeout)
            if args.json:
                print(json.dumps(asdict(grades), indent=2))
            else:
                _show_grades(grades)
            return 0 if grades.solved else 1
    except (ExerciseError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
