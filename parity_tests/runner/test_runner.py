"""`python -m minitorch` behaves as `python` does, except for what `import torch` means."""

import operator
import os
import pickle
import subprocess
import sys
import textwrap

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.torch_version import TorchVersion as TheirVersion

import minitorch
from minitorch.torch_version import MIRRORED_VERSION

ROOT = os.path.dirname(minitorch.__path__[0])


@pytest.fixture
def python(tmp_path):
    """Run Python in a folder that holds the given files. Returns (status, stdout, stderr)."""

    def run(*arguments, files=()):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([ROOT, os.environ.get("PYTHONPATH", ROOT)])}
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            timeout=120,
        )
        return done.returncode, done.stdout, done.stderr

    return run


SURROUNDINGS = """
    import atexit, pickle, sys
    class Kept: pass
    print(sys.argv, sys.path[0], __name__, __package__, globals().get("__file__"), sorted(globals()))
    atexit.register(lambda: print(sys.argv, len(pickle.dumps(Kept()))))
"""


PROGRAMS = {
    "file": ["app/train.py"],
    "module": ["-m", "app.train"],
    "package": ["-m", "app"],
    "folder": ["app"],
    "code": ["-c", textwrap.dedent(SURROUNDINGS)],
}


def mostly_slow(cases, *quick):
    """Each case starts Python twice, so only some are in the default run."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


@pytest.mark.parametrize("program", mostly_slow(PROGRAMS, "file", "module"))
def test_a_program_finds_the_same_surroundings(python, program):
    files = {"app/train.py": SURROUNDINGS, "app/__main__.py": SURROUNDINGS, "app/__init__.py": ""}
    arguments = [*PROGRAMS[program], "--check", "-h", "-m", "a b"]
    expected = python(*arguments, files=files)
    assert expected[0] == 0 and python("-m", "minitorch", *arguments) == expected


ENDINGS = {
    "status": "raise SystemExit(3)",
    "message": "raise SystemExit('no data')",
    "error": "def f():\n    1 / 0\ntry:\n    f()\nexcept Exception as error:\n    raise OSError from error",
    "syntax": "x = (1,\nprint(",
    "interrupt": "raise KeyboardInterrupt",
    "own hook": "import sys\nsys.excepthook = lambda *report: print(report[2].tb_lineno)\n1 / 0",
    "windows": "\ufeffprint(ord('é'))\r\n1 / 0\r\n".encode(),
    "latin-1": "# coding: latin-1\nprint(ord('é'))\n".encode("latin-1"),
}


@pytest.mark.parametrize("ending", mostly_slow(ENDINGS, "status", "error"))
def test_a_program_ends_the_same_way(python, ending):
    expected = python("train.py", files={"train.py": ENDINGS[ending]})
    assert python("-m", "minitorch", "train.py") == expected


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["absent.py"], 2, "can't open file"),
        (["-m", "absent"], 1, "No module named absent"),
        ([], 2, "usage"),
    ],
)
def test_a_bad_command_line(python, arguments, status, words):
    result = python("-m", "minitorch", *arguments)
    assert result[0] == status and words in result[2] and "Traceback" not in result[2]


def test_torch_is_minitorch_module_for_module(python):
    script = """
        import importlib.util, pickle, sys
        import torch.nn.functional as F, torch.optim.lr_scheduler, torch.nn.functional.linear
        from torch.utils.data.dataset import Dataset
        import minitorch
        assert torch is minitorch and F is minitorch.nn.functional and callable(F.linear)
        assert Dataset is minitorch.utils.data.Dataset
        assert F.__spec__.name == "minitorch.nn.functional" and importlib.util.find_spec("torch.nn")
        assert importlib.util.find_spec("torch.absent") is None
        print(torch.__version__, torch.__version__ > "2.9", torch.ones(1).double(), torch.ones(1).shape)
        print(pickle.load(open("plain.pkl", "rb")))
    """
    files = {"train.py": script, "plain.pkl": pickle.dumps(torch.arange(3))}
    printed = "2.13.0 True tensor([1.], dtype=torch.float64) torch.Size([1])\ntensor([0, 1, 2])\n"
    assert python("-m", "minitorch", "train.py", files=files) == (0, printed, "")


def test_workers_get_minitorch_however_they_start(python):
    script = """
        import multiprocessing
        import torch

        def work(tensor):
            return torch.__name__, repr(tensor.double())

        if __name__ == "__main__":
            for method in multiprocessing.get_all_start_methods():
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(*pool.apply(work, [torch.ones(1)]))
    """
    status, out, err = python("-m", "minitorch", "train.py", files={"train.py": script})
    assert status == 0, err
    assert set(out.splitlines()) == {"minitorch tensor([1.], dtype=torch.float64)"}


def test_what_is_missing_is_named(python):
    script = """
        import torch
        for line in ["torch.fx.symbolic_trace", "import torch.sparse",
                     "torch.complex32", "torch.mps.synchronize()", "import torch_scatter",
                     "import torch.absent"]:
            try:
                exec(line)
            except (AttributeError, ImportError) as error:
                print(error)
        assert not hasattr(torch.fx, "symbolic_trace")
        import flash_attn
    """
    files = {"train.py": script, "torch_scatter.py": "raise SystemExit('it would have crashed')"}
    _, out, err = python("-m", "minitorch", "train.py", files=files)
    words = [
        "torch.fx",
        "sparse tensors",
        "complex numbers in half precision",
        "MPS",
        "compiled",
        "'torch.absent': minitorch may not offer it",
    ]
    assert all(word in line for word, line in zip(words, out.splitlines(), strict=True)), out
    assert "flash_attn is compiled against real torch" in err
    assert "does not have" in python("-m", "minitorch", "-c", "from torch.fx import symbolic_trace")[2]


def test_a_notebook_asks_for_the_alias(python):
    script = """
        import sys, minitorch
        assert "torch" not in sys.modules and repr(minitorch.int8) == "minitorch.int8"
        sys.modules["torch"] = sys
        try:
            minitorch.alias_as_torch()
        except RuntimeError as error:
            print("Restart" in str(error), sys.modules.pop("torch") is sys)
        minitorch.alias_as_torch()
        minitorch.alias_as_torch()
        from torch import nn
        print(nn is minitorch.nn)
    """
    assert python("cell.py", files={"cell.py": script}) == (0, "True True\nTrue\n", "")


releases = st.lists(st.sampled_from([0, 1, 2, 9, 13, 100]), max_size=2).map(lambda rest: (2, *rest))
texts = st.builds(
    lambda parts, end: ".".join(map(str, parts)) + end, releases, st.sampled_from(["", "rc1", ".dev0"])
)


@given(releases | texts | st.just("nightly"))
def test_the_version_compares_as_torchs_does(other):
    for compare in (operator.lt, operator.le, operator.eq, operator.ge, operator.gt):
        assert compare(MIRRORED_VERSION, other) == compare(TheirVersion("2.13.0"), other)
    assert operator.ne(MIRRORED_VERSION, other) is not operator.eq(MIRRORED_VERSION, other)


def test_a_mode_can_skip_initialisation_by_its_module(python):
    script = """
        import torch
        class Skip(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                if getattr(func, "__module__", None) == "torch.nn.init":
                    return kwargs["tensor"]
                return func(*args, **(kwargs or {}))
        torch.manual_seed(0)
        with Skip():
            torch.nn.Linear(3, 3), torch.nn.Embedding(3, 3)
            print(torch.nn.init.constant_(torch.zeros(1), 7).item(), torch.randint(10**6, ()).item())
    """
    status, printed, _ = python("-m", "minitorch", "skip.py", files={"skip.py": script})
    assert (status, printed) == python("skip.py")[:2] and printed.startswith("0.0 ")
