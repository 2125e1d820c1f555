"""Neural networks: modules that own their weights, and the functions behind them. Mirrors `torch.nn`."""

from minitorch.nn import functional as functional
from minitorch.nn import init as init
from minitorch.nn import utils as utils
from minitorch.nn.modules import *
from minitorch.nn.parameter import *
