"""The order of the library's layers, and what importing it may cost."""

import ast
import functools
import re
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "minitorch"
FOUNDATION = [
    *["_runtime", "_routines", "core", "_storage", "overrides", "_autocast", "front_door", "tape"],
    *["dispatch", "ops", "_sharing", "_properties", "_tensor", "autograd"],
]
# What is there for torch's sake has no layer of its own. Each file of it ranks with the layer that it serves.
COMPAT = {"missing": "_runtime", "typed_storage": "_storage", "old_spellings": "ops"}
COMPAT |= {"internals": "runner", "stand_ins": "runner"}
TOOLS = {"profiler", "viz", "testing", "runner", "exercises", "__main__"}
# The imports against the order, all put off until first use: torch keeps
# names for the profiler inside `autograd` and `utils`, and `grad(is_grads_batched=True)` is a `vmap`.
BACK_EDGES = {
    ("autograd/profiler.py", "profiler"),
    ("autograd/gradients.py", "func"),
    ("utils/flop_counter.py", "profiler"),
}
# What is about devices, or tells a user's NumPy array from a tensor, and so has to ask.
ABOUT_DEVICES = (
    *("ops/conversion.py::cuda", "ops/from_data.py", "ops/generator.py", "ops/interop.py"),
    *("ops/indexing.py", "ops/memory.py", "ops/operators.py", "ops/printing.py"),
    *("nn/modules/container.py", "nn/parallel/", "nn/utils/rnn.py", "_compat/"),
    *("nn/functional/recurrent.py::_autocast", "nn/modules/transformer.py::_skips_padding"),
)


def part_of(package, module=None, *rest):
    return COMPAT.get(module, package) if package == "_compat" else package


def rank(part):
    return FOUNDATION.index(part) if part in FOUNDATION else len(FOUNDATION) + (part in TOOLS)


def imported_names(node):
    """Every dotted name that is imported at run time, at the top of a file or inside a function."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return [name for child in node.orelse for name in imported_names(child)]
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "imports are absolute"
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [name for child in ast.iter_child_nodes(node) for name in imported_names(child)]


@functools.cache
def sources():
    """Each file's path, its part of the library, and its syntax tree."""
    paths = [path.relative_to(PACKAGE) for path in sorted(PACKAGE.rglob("*.py"))]
    return [
        (
            path.as_posix(),
            part_of(*path.with_suffix("").parts),
            ast.parse((PACKAGE / path).read_text("utf-8")),
        )
        for path in paths
    ]


def test_each_layer_imports_only_from_those_before_it():
    against = set()
    for file, part, tree in sources():
        for name in imported_names(tree):
            # The package itself offers Tensor and the ops, so it is there for `autograd` and what follows.
            root, *inside = *name.split("."), "autograd"
            target = part_of(*inside)
            if root == "minitorch" and file != "__init__.py" and rank(target) > rank(part):
                against.add((file, target))
    assert against == BACK_EDGES


def test_nothing_imports_a_kernel():
    """So the folder can be deleted. The package's `__init__` looks whether it is there."""
    importers = {
        file
        for file, part, tree in sources()
        if part != "kernels" and any(name.startswith("minitorch.kernels") for name in imported_names(tree))
    }
    assert importers == set()


def asks_for_the_device(node):
    if isinstance(node, ast.Attribute):
        return node.attr in ("is_cuda", "is_cpu")
    if isinstance(node, ast.Compare):
        return re.search(r"""\bxp (is|==|!=)|\bCPU\b|'(cpu|cuda)'""", ast.unparse(node))
    return isinstance(node, ast.Call) and re.match(
        r"isinstance\(.*ndarray|(cupy|in_chunks|in_shares)\(", ast.unparse(node)
    )


def is_primitive(function):
    return any(re.match(r"(primitive|fused)\(", ast.unparse(each)) for each in function.decorator_list)


def test_no_op_chooses_a_kernel_by_device():
    asking = [
        (f"{file}::{function.name}", is_primitive(function))
        for file, part, tree in sources()
        if part in ("ops", "nn", "optim")
        for function in ast.walk(tree)
        if isinstance(function, ast.FunctionDef) and any(map(asks_for_the_device, ast.walk(function)))
    ]
    refused = [name for name, primitive in asking if primitive or not name.startswith(ABOUT_DEVICES)]
    assert refused == [], "give the op a tuned kernel, or the back end a method"


def test_the_plain_switch_is_read_in_one_place():
    """`_settings.py` sets it, and remembers what to set it back to."""
    uses = [
        file
        for file, _, tree in sources()
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute) and node.attr == "plain_kernels" and file != "_settings.py"
    ]
    askers = {file for file, _, _ in sources() if "uses_tuned_kernels" in (PACKAGE / file).read_text("utf-8")}
    assert uses == ["dispatch.py"]
    assert askers <= {"dispatch.py", "compiler/capture.py"}  # a trace holds for the kernels that it saw


def test_the_packages_for_training_form_no_circle():
    """DistributedDataParallel loads on first use, and ranks with `distributed`."""
    order, ddp = ["amp", "nn", "optim", "distributed"], ("nn.parallel.distributed", "nn.parallel.reducer")

    def place(path):
        package = "distributed" if path.startswith(ddp) else path.partition(".")[0]
        return order.index(package) if package in order else -1

    against = [
        (file, name)
        for file, part, tree in sources()
        for name in imported_names(tree)
        if part in order and place(name.removeprefix("minitorch.")) > place(file.replace("/", "."))
    ]
    assert against == []


def test_only_the_parity_tools_import_torch():
    importers = {
        part
        for _, part, tree in sources()
        if any(name.split(".")[0] == "torch" for name in imported_names(tree))
    }
    assert importers <= {"testing"}


def test_the_core_stays_small():
    files = [*PACKAGE.glob("core/*.py"), *PACKAGE.glob("tape/*.py"), PACKAGE / "dispatch.py"]
    assert sum(len(file.read_text(encoding="utf-8").splitlines()) for file in files) <= 2800


def test_every_module_says_what_it_is_for():
    assert [file for file, _, tree in sources() if not ast.get_docstring(tree)] == []


@pytest.mark.parametrize(
    "module", ["minitorch", "minitorch.nn, minitorch.optim, minitorch.utils.data, minitorch.cuda"]
)
def test_importing_brings_in_nothing_heavy(module):
    heavy = {"torch", "cupy", "scipy", "ml_dtypes", "hypothesis", "minitorch.distributed"}
    code = f"import sys, {module}; print(*{heavy} & set(sys.modules))"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=PACKAGE.parent, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == []
