"""PyTorch, small enough to read, and proven to behave like the real one. Public names are torch's."""

# isort: skip_file
from importlib.util import find_spec as _find_spec
from importlib import import_module as _import_module
from math import e as e, inf as inf, nan as nan, pi as pi
from typing import TYPE_CHECKING, Any

from minitorch.core import dtypes as _dtypes
from minitorch._runtime.cuda import OutOfMemoryError as OutOfMemoryError
from minitorch.core.devices import device as device
from minitorch.core.dtypes import (
    dtype as dtype,
    get_default_dtype as get_default_dtype,
    set_default_dtype as set_default_dtype,
)
from minitorch.core.memory_formats import *
from minitorch._compat.missing import missing_attribute as _missing_attribute
from minitorch.core.promotion import (
    can_cast as can_cast,
    promote_types as promote_types,
    result_type as result_type,
)
from minitorch.core.size import Size as Size
from minitorch._compat.typed_storage import TypedStorage as TypedStorage
from minitorch._storage import UntypedStorage as UntypedStorage
from minitorch._tensor import Tensor as Tensor
from minitorch.ops import return_types as return_types
from minitorch.ops.arithmetic import *
from minitorch.ops.calculus import *
from minitorch.ops.comparison import *
from minitorch.ops.complex_numbers import *
from minitorch.ops.conjugates import *
from minitorch.ops.conversion import *
from minitorch.ops.counting import *
from minitorch.ops.creation import *
from minitorch.ops.diagonals import *
from minitorch.ops.einsum import *
from minitorch.ops.exponentials import *
from minitorch.ops.extremes import *
from minitorch.ops.factorizations import *
from minitorch.ops.from_data import *
from minitorch.ops.gathering import *
from minitorch.ops.generator import *
from minitorch.ops.grids import *
from minitorch.ops.indexing import *
from minitorch.ops.joining import *
from minitorch.ops.limits import *
from minitorch.ops.logic import *
from minitorch.ops.masking import *
from minitorch.ops.matrix_functions import *
from minitorch.ops.norms import *
from minitorch.ops.pointwise import *
from minitorch.ops.printing import set_printoptions as set_printoptions
from minitorch.ops.products import *
from minitorch.ops.quantiles import *
from minitorch.ops.random import *
from minitorch.ops.rearranging import *
from minitorch.ops.reductions import *
from minitorch.ops.scans import *
from minitorch.ops.scattering import *
from minitorch.ops.searching import *
from minitorch.ops.shapes import *
from minitorch.ops.solving import *
from minitorch.ops.sorting import *
from minitorch.ops.special import *
from minitorch.ops.splitting import *
from minitorch.ops.statistics import *
from minitorch.ops.views import *
from minitorch._compat.old_spellings import *  # last, since it adds old overloads to a few of the ops above
from minitorch._compat import old_spellings as _old_spellings
from minitorch.autograd.anomaly_mode import is_anomaly_enabled as is_anomaly_enabled
from minitorch.autograd.grad_mode import *
from minitorch.random import *
from minitorch._settings import *
from minitorch import autograd as autograd, overrides as overrides, random as random

__version__ = "0.1.0"

bool = _dtypes.bool_
uint8 = _dtypes.uint8
int8 = _dtypes.int8
uint16 = _dtypes.uint16
int16 = short = _dtypes.int16
int32 = int = _dtypes.int32
int64 = long = _dtypes.int64
float16 = half = _dtypes.float16
bfloat16 = _dtypes.bfloat16
float32 = float = _dtypes.float32
float64 = double = _dtypes.float64
complex64 = cfloat = _dtypes.complex64
complex128 = cdouble = _dtypes.complex128

clamp_ = Tensor.clamp_
detach = Tensor.detach
index_put_ = Tensor.index_put_
is_inference = Tensor.is_inference
range = _old_spellings.inclusive_range
relu_ = Tensor.relu_
sigmoid_ = Tensor.sigmoid_
sin_ = Tensor.sin_
tanh_ = Tensor.tanh_

# The rest is imported on first use, which keeps `import minitorch` quick.
_LAZY_NAMES = {
    "GradScaler": "amp",
    "alias_as_torch": "runner",
    "are_deterministic_algorithms_enabled": "backends.determinism",
    "autocast": "amp",
    "blackman_window": "_spectrograms",
    "compile": "compiler",
    "cosine_similarity": "nn.functional",
    "get_autocast_dtype": "amp.autocast_mode",
    "get_device_module": "cpu",
    "get_float32_matmul_precision": "backends.cuda",
    "hamming_window": "_spectrograms",
    "hann_window": "_spectrograms",
    "is_autocast_enabled": "amp.autocast_mode",
    "istft": "_spectrograms",
    "kaiser_window": "_spectrograms",
    "load": "serialization",
    "pairwise_distance": "nn.functional",
    "save": "serialization",
    "set_float32_matmul_precision": "backends.cuda",
    "stft": "_spectrograms",
    "use_deterministic_algorithms": "backends.determinism",
    "vmap": "func",
}

if TYPE_CHECKING:
    from minitorch import accelerator as accelerator, amp as amp, backends as backends, cuda as cuda
    from minitorch import fft as fft, library as library, linalg as linalg, special as special
    from minitorch import nn as nn, optim as optim, profiler as profiler
    from minitorch import serialization as serialization, testing as testing, utils as utils
    from minitorch import version as version, viz as viz, xpu as xpu
    from minitorch import jit as jit, multiprocessing as multiprocessing, types as types
    from minitorch import compiler as compiler, distributed as distributed, distributions as distributions
    from minitorch import export as export, func as func, onnx as onnx, vision as vision
    from minitorch._spectrograms import blackman_window as blackman_window, hann_window as hann_window
    from minitorch._spectrograms import hamming_window as hamming_window, istft as istft, stft as stft
    from minitorch._spectrograms import kaiser_window as kaiser_window
    from minitorch.compiler import compile as compile
    from minitorch import cpu as cpu
    from minitorch.cpu import get_device_module as get_device_module
    from minitorch.func import vmap as vmap
    from minitorch.amp import GradScaler as GradScaler, autocast as autocast
    from minitorch.amp.autocast_mode import get_autocast_dtype as get_autocast_dtype
    from minitorch.amp.autocast_mode import is_autocast_enabled as is_autocast_enabled
    from minitorch.backends.cuda import get_float32_matmul_precision as get_float32_matmul_precision
    from minitorch.backends.cuda import set_float32_matmul_precision as set_float32_matmul_precision
    from minitorch.backends.determinism import (
        are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    )
    from minitorch.backends.determinism import use_deterministic_algorithms as use_deterministic_algorithms
    from minitorch.nn.functional import cosine_similarity as cosine_similarity
    from minitorch.nn.functional import pairwise_distance as pairwise_distance
    from minitorch import functional as functional, hub as hub
    from minitorch.runner import alias_as_torch as alias_as_torch
    from minitorch.serialization import load as load, save as save
else:

    def __getattr__(name: str) -> Any:
        if name in _LAZY_NAMES:
            return getattr(_import_module(f"{__name__}.{_LAZY_NAMES[name]}"), name)
        if _find_spec(f"{__name__}.{name}") is not None:
            return _import_module(f"{__name__}.{name}")
        raise _missing_attribute(__name__, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY_NAMES} - {"TYPE_CHECKING", "Any"})


if _find_spec("minitorch.kernels") is not None:  # everything works without that folder, only slower
    _import_module("minitorch.kernels")
