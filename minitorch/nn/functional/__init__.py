"""The layers as plain functions that take their weights as arguments, like `torch.nn.functional`."""

from typing import TYPE_CHECKING

from minitorch._compat.missing import explain_attributes as _explain_attributes
from minitorch.nn.functional.activation import *
from minitorch.nn.functional.attention import *
from minitorch.nn.functional.convolution import *
from minitorch.nn.functional.ctc import *
from minitorch.nn.functional.distance import *
from minitorch.nn.functional.dropout import *
from minitorch.nn.functional.embedding import *
from minitorch.nn.functional.linear import *
from minitorch.nn.functional.loss import *
from minitorch.nn.functional.multi_head import *
from minitorch.nn.functional.normalization import *
from minitorch.nn.functional.padding import *
from minitorch.nn.functional.patches import *
from minitorch.nn.functional.pooling import *
from minitorch.nn.functional.resampling import *
from minitorch.nn.functional.warping import *

if not TYPE_CHECKING:
    __getattr__ = _explain_attributes(__name__)
