"""Make `import torch` mean minitorch.

Python asks each finder on `sys.meta_path` where a module is. Ours goes first, and answers `torch.nn` with the
very module object `minitorch.nn`, so that classes and global state are the same under both names.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType

import minitorch
from minitorch._compat.missing import why_missing
from minitorch.core.state import settings
from minitorch.nn import init
from minitorch.runner import metadata
from minitorch.runner.furnishing import empty_module, furnish, furnishing_spec
from minitorch.serialization.names import minitorch_module
from minitorch.torch_version import MIRRORED_VERSION

__all__ = ["alias_as_torch", "explain_import_error"]

# Their extension modules link to libtorch, and would crash or fail obscurely.
_COMPILED_AGAINST_TORCH = frozenset(
    [
        "torchvision",
        "torchaudio",
        "torchtext",
        "torchcodec",
        "torchao",
        "torch_scatter",
        "torch_sparse",
        "torch_cluster",
        "torch_xla",
        "xformers",
        "flash_attn",
        "bitsandbytes",
        "deepspeed",
        "apex",
        "pytorch3d",
        "detectron2",
        "vllm",
    ]
)
# A worker started by spawn or forkserver inherits `sys.path` and little else. This folder's `torch.py`
# sets up the alias there when the worker first imports torch.
_WORKERS = str(Path(__file__).with_name("workers"))


def alias_as_torch() -> None:
    """From now on, `import torch` gives minitorch, here and in worker processes. Call it before that import.

    This is what `python -m minitorch` does for a script; in a notebook, call it in the first cell.
    """
    if sys.modules.setdefault("torch", minitorch) is not minitorch:
        raise RuntimeError(
            "real torch is already imported, and its tensors would get mixed with minitorch's. "
            "Restart Python (or the notebook's kernel) and call alias_as_torch() before `import torch`."
        )
    if _IMPORTER not in sys.meta_path:
        sys.meta_path.insert(0, _IMPORTER)
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] == "minitorch":
                furnish(module)
    if _WORKERS not in sys.path:
        sys.path.insert(1, _WORKERS)
    settings.package_name = "torch"
    for function in init.constant_, init.uniform_, init.normal_, init.kaiming_uniform_:
        function.__module__ = "torch.nn.init"  # by which Lightning's `empty_init` knows what to skip
    vars(minitorch)["__version__"] = MIRRORED_VERSION
    _register_aliases()


def explain_import_error(error: ImportError) -> str | None:
    """A note for an import that failed because it needs real torch."""
    if wanted := re.match(r"cannot import name '(\w+)' from '((?:mini)?torch[\w.]*)'", str(error)):
        return why_missing(f"{wanted[2]}.{wanted[1]}")  # Python has dropped our AttributeError's message
    package = (error.name or "").partition(".")[0]
    if isinstance(error, ModuleNotFoundError) and package in ("torch", "torchvision"):
        reason = why_missing(str(error.name))
        return None if reason in str(error) else reason
    if isinstance(error, ModuleNotFoundError) and package in _COMPILED_AGAINST_TORCH:
        return f"Installing it will not help: {_needs_real_torch(package)}"
    if any(library in str(error) for library in ("libtorch", "libc10", "c10.dll", "torch_cpu.dll")):
        return _needs_real_torch(error.path or "This package")
    return None


def _needs_real_torch(package: str) -> str:
    return f"{package} is compiled against real torch, and cannot run on minitorch."


def _register_aliases() -> None:
    """List every loaded module under its torch name too.

    Importing one afresh would bind it in its package, and so hide a function of the same name there.
    """
    for name, module in list(sys.modules.items()):
        if name.startswith("minitorch."):
            sys.modules.setdefault(name.removeprefix("mini"), module)


class _Importer:
    """A finder and loader for torch's modules, and for those that cannot work without real torch."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if sys.modules.get("torch") is not minitorch:  # the lockstep checker has put real torch back
            return None
        package = name.partition(".")[0]
        if package == "minitorch":
            return furnishing_spec(name, path)
        if package in ("torch", "torchvision"):
            if module := minitorch_module(name) or empty_module(name):
                return ModuleSpec(name, self, loader_state=module)  # type: ignore[arg-type]
            refusal = f"No module named {name!r}: {why_missing(name)}"
        elif name in _COMPILED_AGAINST_TORCH and PathFinder.find_spec(name):
            refusal = _needs_real_torch(name)
        else:
            return None
        # `import` gets the reason, but `importlib.util.find_spec` only asks, and must hear None.
        if package in ("torch", "torchvision") and sys._getframe(2).f_globals["__name__"] == "importlib.util":
            return None
        return ModuleSpec(name, self, loader_state=refusal)  # type: ignore[arg-type]

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        return metadata.find_distributions(context) if sys.modules.get("torch") is minitorch else iter(())

    def create_module(self, spec: ModuleSpec) -> None:
        if isinstance(spec.loader_state, str):
            raise ModuleNotFoundError(spec.loader_state, name=spec.name)

    def exec_module(self, placeholder: ModuleType) -> None:
        assert placeholder.__spec__ is not None
        # `import` returns whatever `sys.modules` holds after this call.
        sys.modules[placeholder.__name__] = placeholder.__spec__.loader_state
        _register_aliases()


_IMPORTER = _Importer()
