"""Learning-rate schedulers (`torch.optim.lr_scheduler`): they rewrite the "lr" of an optimizer's groups."""

from minitorch.optim.lr_scheduler.base import *
from minitorch.optim.lr_scheduler.combined import *
from minitorch.optim.lr_scheduler.cyclic import *
from minitorch.optim.lr_scheduler.decay import *
from minitorch.optim.lr_scheduler.plateau import *

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
    "_LRScheduler",
]
