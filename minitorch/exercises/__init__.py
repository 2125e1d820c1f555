"""Rebuild it yourself: copies of the project with some functions taken out, and a grader for them.

    python -m minitorch.exercises start strides ../my-strides
    python -m minitorch.exercises grade ../my-strides

PyTorch has no counterpart. docs/exercises.md is the manual.
"""

from minitorch.exercises.catalogue import EXERCISES, Exercise, ExerciseError
from minitorch.exercises.folders import start
from minitorch.exercises.grading import Grades, Result, grade

__all__ = ["EXERCISES", "Exercise", "ExerciseError", "Grades", "Result", "grade", "start"]
