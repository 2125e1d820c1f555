"""GPUs, through CuPy, like `torch.cuda`. Importing this does not import CuPy."""

from minitorch.core import dtypes
from minitorch.core.backend import OutOfMemoryError as OutOfMemoryError
from minitorch.cuda import amp as amp
from minitorch.cuda.devices import *
from minitorch.cuda.memory import *
from minitorch.cuda.random import *
from minitorch.cuda.streams import *
from minitorch.ops.legacy import tensortype

BoolTensor = tensortype(dtypes.bool_, "cuda")
ByteTensor = tensortype(dtypes.uint8, "cuda")
CharTensor = tensortype(dtypes.int8, "cuda")
ShortTensor = tensortype(dtypes.int16, "cuda")
IntTensor = tensortype(dtypes.int32, "cuda")
LongTensor = tensortype(dtypes.int64, "cuda")
HalfTensor = tensortype(dtypes.float16, "cuda")
BFloat16Tensor = tensortype(dtypes.bfloat16, "cuda")
FloatTensor = tensortype(dtypes.float32, "cuda")
DoubleTensor = tensortype(dtypes.float64, "cuda")
