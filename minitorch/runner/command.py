"""The command line: run a script as `python` would, but with `import torch` meaning minitorch."""

from __future__ import annotations

import builtins
import contextlib
import os
import pkgutil
import runpy
import sys
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from types import ModuleType, TracebackType
from typing import NoReturn

import minitorch
from minitorch.distributed import job, launching
from minitorch.runner.alias import alias_as_torch, explain_import_error
from minitorch.torch_version import MIRRORED_VERSION

__all__ = ["main"]

USAGE = """\
usage: python -m minitorch [--check] (script.py | -m package.module | -c code) [its arguments ...]

Run a PyTorch program with `import torch` meaning minitorch.

  --check     repeat each call in real torch, and stop at the first that differs
  --version   show minitorch's version, and that of the torch it mirrors
  -h, --help  show this message"""


def main(arguments: list[str]) -> None:
    """Read our own options. Everything after the program's name belongs to the program."""
    check = arguments[:1] == ["--check"]
    kind: str
    match arguments[check:]:
        case ["-h" | "--help", *_]:
            return print(USAGE)
        case ["--version", *_]:
            return print(f"minitorch {minitorch.__version__}, mirroring torch {MIRRORED_VERSION}")
        case ["-m" | "-c" as kind, program, *rest]:
            pass
        case [program, *rest] if not program.startswith("-"):
            kind = "file"
        case [] | ["-m" | "-c"]:
            _refuse(f"name a program to run\n{USAGE}")
        case unknown:
            _refuse(f"unknown option {unknown[0]}\n{USAGE}")

    checker: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if check:
        from minitorch.testing.lockstep import lockstep

        checker = lockstep()
    sys.argv[:] = [program if kind == "file" else kind, *rest]
    launching.prepare_rank()
    with _plain_tracebacks(), checker:
        _run(kind, program)


def _refuse(message: str) -> NoReturn:
    print(f"minitorch: {message}", file=sys.stderr)
    sys.exit(2)


def _run(kind: str, program: str) -> None:
    # The program gets a `__main__` of its own for good: pickle and multiprocessing seek its classes there.
    module = sys.modules["__main__"] = ModuleType("__main__")
    vars(module).update(__builtins__=builtins)
    if sys.version_info < (3, 14):  # since then, annotations are made when they are asked for
        module.__annotations__ = {}
    path = os.path.join(os.getcwd(), program)
    if kind == "-m":
        # An alias has no source of its own to run, so `-m torch.distributed.run` needs our name.
        _run_module(f"mini{program}" if program.startswith("torch.") else program, os.getcwd(), set_argv=True)
    elif kind == "-c":
        _prepare_imports("")
        exec(compile(program, "<string>", "exec", dont_inherit=True), vars(module))
    elif pkgutil.get_importer(path) is not None:  # a folder or a zip file with a __main__.py
        _run_module("__main__", path, set_argv=False)
    else:
        try:
            with open(path, "rb") as file:
                source = file.read()
        except OSError as error:
            _refuse(f"can't open file {path!r}: [Errno {error.errno}] {error.strerror}")
        _prepare_imports(os.path.dirname(os.path.realpath(path)))
        vars(module).update(__file__=path, __cached__=None, __loader__=SourceFileLoader("__main__", path))
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _run_module(name: str, folder: str, set_argv: bool) -> None:
    _prepare_imports(folder)
    # The function that `python -m` itself calls. runpy's public ones put the old `__main__` back afterwards.
    runpy._run_module_as_main(name, set_argv)  # type: ignore[attr-defined]


def _prepare_imports(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path[0] = folder  # in place of the working directory, which `-m minitorch` put there
    alias_as_torch()


@contextlib.contextmanager
def _plain_tracebacks() -> Iterator[None]:
    """Let Python end the program as usual on an uncaught error, but leave our frames out of the report."""
    try:
        yield
    except SystemExit as exit:
        job.abort_if_failed(exit)
        raise
    except BaseException as error:
        if isinstance(error, ImportError) and (note := explain_import_error(error)):
            error.add_note(note)
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, "contextlib"):
            frames = frames.tb_next
        report = sys.excepthook

        def report_once(kind: type[BaseException], value: BaseException, _: TracebackType | None) -> None:
            sys.excepthook = report
            report(kind, value.with_traceback(frames), frames)

        sys.excepthook = report_once
        raise
