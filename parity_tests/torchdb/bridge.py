"""Moves samples into a library, and its results out into plain NumPy snapshots."""

import copy
import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np
import torch

DTYPES = (
    "float32 float64 int64 bool float16 bfloat16 uint8 int8 int16 int32 "
    "complex64 complex128 complex32 uint16 uint32 uint64"
).split()
# Dtypes that NumPy lacks travel as a wider one.
CARRIERS = {"bfloat16": "float32", "complex32": "complex64"}
MAX_DIMENSIONS = 64  # NumPy's limit
MAX_ELEMENTS = 2**21  # larger samples test speed, not correctness
PLAIN = (type(None), type(...), bool, int, float, complex, str, range)

# A few samples hold a ready-made module: the arguments that would rebuild it.
CONSTRUCTOR_ARGUMENTS = {
    torch.nn.PairwiseDistance: lambda m: {"p": m.norm, "eps": m.eps, "keepdim": m.keepdim},
    torch.nn.TransformerEncoderLayer: lambda m: {
        "d_model": m.linear1.in_features,
        "nhead": m.self_attn.num_heads,
        "dim_feedforward": m.linear1.out_features,
        "dropout": m.dropout.p,
        "activation": m.activation,
        "layer_norm_eps": m.norm1.eps,
        "batch_first": m.self_attn.batch_first,
        "norm_first": m.norm_first,
        "bias": m.linear1.bias is not None,
    },
}


class Unsupported(Exception):
    """The sample holds something out of scope, such as a sparse or meta tensor."""


class Array(NamedTuple):
    """Snapshot of a tensor."""

    dtype: str
    shape: tuple
    values: np.ndarray


def short_name(constant):
    """`torch.float32` -> "float32"."""
    return str(constant).removeprefix("torch.")


def lookup(root, dotted):
    """The attribute at a dotted path, or None."""
    try:
        return functools.reduce(getattr, dotted.split("."), root)
    except Exception:
        return None


@dataclasses.dataclass
class Items:
    """Snapshot of a tuple or list. `source` is kept only to look up field names."""

    items: list
    source: Any


class Library:
    """A torch-shaped module, used through its public API alone."""

    def __init__(self, module, device="cpu"):
        self.module = module
        self.device = device

    def importer(self, grad=False):
        return Importer(self, grad)

    def is_tensor(self, value):
        return isinstance(value, self.module.Tensor)

    def dtype_name(self, tensor):
        for name in DTYPES:
            dtype = getattr(self.module, name, None)
            if dtype is not None and tensor.dtype == dtype:
                return name
        return repr(tensor.dtype)

    def tensor(self, values, dtype):
        """A new contiguous tensor on the library's device."""
        array = np.array(values, dtype=CARRIERS.get(dtype, dtype), order="C")
        tensor = self.module.from_numpy(array).clone()  # borrowed memory cannot be resized
        if dtype in CARRIERS:
            tensor = tensor.to(getattr(self.module, dtype))
        return tensor if self.device == "cpu" else tensor.to(self.device)

    def array(self, tensor):
        dtype, shape = self.dtype_name(tensor), tuple(tensor.shape)
        if getattr(tensor, "requires_grad", False):
            tensor = tensor.detach()
        if self.device != "cpu":
            tensor = tensor.to("cpu")
        if dtype in CARRIERS:
            tensor = tensor.to(getattr(self.module, CARRIERS[dtype]))
        for bit in ("conj", "neg"):
            if hasattr(tensor, f"is_{bit}") and getattr(tensor, f"is_{bit}")():
                tensor = getattr(tensor, f"resolve_{bit}")()
        # torch's backward formulas may return a lazy zero tensor, which needs `force`.
        values = tensor.numpy(force=True) if torch.is_tensor(tensor) else tensor.numpy()
        return Array(dtype, shape, np.array(values))

    def snapshot(self, value):
        if self.is_tensor(value):
            return self.array(value)
        if isinstance(value, (tuple, list)):
            return Items([self.snapshot(item) for item in value], value)
        if isinstance(value, dict):
            return {key: self.snapshot(item) for key, item in value.items()}
        return value

    def tensors_in(self, value):
        if self.is_tensor(value):
            return [value]
        if isinstance(value, (tuple, list)):
            return [tensor for item in value for tensor in self.tensors_in(item)]
        return []


class Oracle(Library):
    """torch itself. Samples are copied natively, so `--subject torch` tests `Importer`."""

    def __init__(self):
        super().__init__(torch)

    def importer(self, grad=False):
        return Copier(self, grad)


class Importer:
    """Rebuilds the arguments of one call in a library, on fresh memory.

    Tensors keep their dtype, sizes, strides, offset, and the storage they share.
    """

    def __init__(self, library, grad):
        self.library = library
        self.grad = grad
        self.leaves = []  # the tensors that require grad
        self.storages = {}  # one contiguous tensor for each storage in the sample
        self._seen = {}

    def __call__(self, value):
        if isinstance(value, torch.Tensor):
            if id(value) not in self._seen:
                self._seen[id(value)] = self._tensor(value)
            return self._seen[id(value)]
        if type(value) in (tuple, list):
            return type(value)(self(item) for item in value)
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, slice):
            return slice(self(value.start), self(value.stop), self(value.step))
        return self._other(value)

    def _tensor(self, source):
        if source.layout != torch.strided or source.is_meta or source.is_quantized:
            raise Unsupported("not a dense CPU tensor")
        if source.ndim > MAX_DIMENSIONS or source.numel() > MAX_ELEMENTS:
            raise Unsupported("too large")
        data = source.detach().resolve_conj().resolve_neg()
        storage = data.untyped_storage()
        flat = data.as_strided((storage.nbytes() // data.element_size(),), (1,), 0)
        lazy = source.is_conj() or source.is_neg()
        key = id(source) if lazy or not len(flat) else (storage.data_ptr(), data.dtype)
        tensor = self._view(key, flat, data)
        if self.grad and source.requires_grad:
            tensor = tensor.detach().requires_grad_()
            self.leaves.append(tensor)
        return tensor

    def _view(self, key, flat, data):
        if key not in self.storages:
            # The common case needs no `as_strided` from the subject.
            whole = 0 < len(flat) == data.numel()
            whole = whole and flat.view(data.shape).stride() == data.stride()
            dtype, _, values = ORACLE.array(data if whole else flat)
            self.storages[key] = self.library.tensor(values, dtype)
            if whole:
                return self.storages[key]
        return self.storages[key].as_strided(tuple(data.shape), data.stride(), data.storage_offset())

    def _other(self, value):
        module = self.library.module
        if isinstance(value, str) and value == "cpu":
            return self.library.device
        if isinstance(value, PLAIN):
            return value
        if isinstance(value, (np.ndarray, np.generic)):
            return value.copy()
        if isinstance(value, torch.Size):
            return module.Size(tuple(value))
        if isinstance(value, torch.device):
            return module.device(self(str(value)))
        if isinstance(value, (torch.dtype, torch.memory_format, torch.layout)):
            return getattr(module, short_name(value))
        if isinstance(value, torch.nn.Module):
            arguments = CONSTRUCTOR_ARGUMENTS[type(value)](value)
        elif dataclasses.is_dataclass(value):
            arguments = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
        else:
            return getattr(module.nn.functional, value.__name__)
        return getattr(module.nn, type(value).__name__)(**self(arguments))


class Copier(Importer):
    """The oracle's importer. It also rejects whatever `Importer` could not translate."""

    def _view(self, key, flat, data):
        if key not in self.storages:
            self.storages[key] = flat.clone()
        return self.storages[key].as_strided(data.shape, data.stride(), data.storage_offset())

    def _other(self, value):
        constants = (torch.Size, torch.device, torch.dtype, torch.memory_format)
        if isinstance(value, PLAIN + constants) or value is torch.strided:
            return value
        if (
            isinstance(value, (np.ndarray, np.generic, *CONSTRUCTOR_ARGUMENTS))
            or dataclasses.is_dataclass(value)
            or getattr(torch.nn.functional, getattr(value, "__name__", ""), None) is value
        ):
            return copy.deepcopy(value)
        raise Unsupported(repr(value))


ORACLE = Oracle()


def describe(value):
    """A compact description of an argument, for failure reports."""
    if isinstance(value, torch.Tensor):
        text = f"{short_name(value.dtype)}{list(value.shape)}"
        if not value.is_contiguous() or value.storage_offset():
            text += f"<strides {value.stride()} offset {value.storage_offset()}>"
        return f"{text}={value.item():.6g}" if value.ndim == 0 else text
    if isinstance(value, (tuple, list)):
        inner = ", ".join(map(describe, value))
        return f"[{inner}]" if isinstance(value, list) else f"({inner})"
    if isinstance(value, torch.nn.Module):
        return f"{type(value).__name__}(...)"
    return getattr(value, "__name__", None) or short_name(repr(value))


class Call(NamedTuple):
    """The arguments of a call, as torch objects."""

    args: tuple
    kwargs: dict

    def into(self, importer):
        return importer(tuple(self.args)), importer(self.kwargs)

    def argument(self, position, name, default=None):
        if position < len(self.args):
            return self.args[position]
        return self.kwargs.get(name, default)

    def __str__(self):
        keywords = [f"{key}={describe(value)}" for key, value in self.kwargs.items()]
        return f"({', '.join([*map(describe, self.args), *keywords])})"
