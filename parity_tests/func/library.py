"""What lets a test of the transforms be written once, for minitorch and for torch."""

import numpy as np

import minitorch


class Library:
    """A library with its `func` names at hand, and repeatable inputs on one device."""

    def __init__(self, module, device):
        self.module, self.device, self.rng = module, device, np.random.default_rng(0)

    def __getattr__(self, name):
        return getattr(self.module.func if name in minitorch.func.__all__ else self.module, name)

    def x(self, *shape, grad=False):
        return self.module.tensor(self.rng.normal(size=shape), device=self.device, requires_grad=grad)

    def integers(self, high, *shape):
        return self.module.tensor(self.rng.integers(high, size=shape), device=self.device)

    def model(self, *layers):
        model = self.nn.Sequential(*layers).double().to(self.device)
        with self.no_grad():
            for parameter in model.parameters():
                parameter.copy_(self.x(*parameter.shape) / 2)
        return model
