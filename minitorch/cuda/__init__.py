"""GPUs, through CuPy, like `torch.cuda`. Importing this does not import CuPy."""

from typing import TYPE_CHECKING

from minitorch._compat.missing import missing_attribute as _missing_attribute
from minitorch._compat.old_spellings import tensortype as _tensortype
from minitorch._runtime.cuda import OutOfMemoryError as OutOfMemoryError
from minitorch.core import dtypes
from minitorch.cuda import amp as amp
from minitorch.cuda.devices import *
from minitorch.cuda.memory import *
from minitorch.cuda.random import *
from minitorch.cuda.random import _default_generators
from minitorch.cuda.streams import *

BoolTensor = _tensortype(dtypes.bool_, "cuda")
ByteTensor = _tensortype(dtypes.uint8, "cuda")
CharTensor = _tensortype(dtypes.int8, "cuda")
ShortTensor = _tensortype(dtypes.int16, "cuda")
IntTensor = _tensortype(dtypes.int32, "cuda")
LongTensor = _tensortype(dtypes.int64, "cuda")
HalfTensor = _tensortype(dtypes.float16, "cuda")
BFloat16Tensor = _tensortype(dtypes.bfloat16, "cuda")
FloatTensor = _tensortype(dtypes.float32, "cuda")
DoubleTensor = _tensortype(dtypes.float64, "cuda")

if not TYPE_CHECKING:

    def __getattr__(name):
        if name == "default_generators":  # a tuple that fills once CUDA has started
            return _default_generators()
        raise _missing_attribute(__name__, name)
