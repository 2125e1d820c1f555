"""Automatic differentiation as users meet it, like `torch.autograd`. The machinery is in `minitorch.tape`."""

from minitorch.autograd import function, functional, graph
from minitorch.autograd.anomaly_mode import detect_anomaly, set_detect_anomaly
from minitorch.autograd.function import Function
from minitorch.autograd.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from minitorch.autograd.numerical import GradcheckError, gradcheck, gradgradcheck
from minitorch.autograd.variable import Variable
from minitorch.tape.start import backward, grad

__all__ = [
    "Function",
    "GradcheckError",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
]
