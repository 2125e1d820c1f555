"""Tuned kernels for the CPU, on NumPy. Importing a file registers its kernels."""

from minitorch.kernels.cpu import attention as attention
from minitorch.kernels.cpu import convolution as convolution
from minitorch.kernels.cpu import embedding as embedding
from minitorch.kernels.cpu import gelu as gelu
from minitorch.kernels.cpu import leaky_relu as leaky_relu
from minitorch.kernels.cpu import lerp as lerp
from minitorch.kernels.cpu import lstm as lstm
from minitorch.kernels.cpu import nll_loss as nll_loss
from minitorch.kernels.cpu import norms as norms
from minitorch.kernels.cpu import optimizers as optimizers
from minitorch.kernels.cpu import patches as patches
from minitorch.kernels.cpu import pointwise as pointwise
from minitorch.kernels.cpu import pooling as pooling
from minitorch.kernels.cpu import products as products
from minitorch.kernels.cpu import random as random
from minitorch.kernels.cpu import relu as relu
from minitorch.kernels.cpu import row_norms as row_norms
from minitorch.kernels.cpu import scans as scans
from minitorch.kernels.cpu import scattering as scattering
from minitorch.kernels.cpu import selecting as selecting
from minitorch.kernels.cpu import softmax as softmax
from minitorch.kernels.cpu import solving as solving
from minitorch.kernels.cpu import sorting as sorting
from minitorch.kernels.cpu import statistics as statistics
from minitorch.kernels.cpu import sums as sums
from minitorch.kernels.cpu import tables as tables
