"""Subclasses of Tensor, Parameter, Module, Function, Optimizer, a scheduler and a sampler."""

import copy
import io
import pickle
from collections import defaultdict

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.loss import _Loss
from torch.nn.modules.utils import _pair
from torch.nn.utils import parametrize
from torch.optim.lr_scheduler import _LRScheduler
from torch.optim.optimizer import Optimizer, required
from torch.utils.data import DataLoader, Sampler
from torch.utils.data.dataloader import default_collate

torch.manual_seed(0)


class Image(torch.Tensor):
    def brightness(self):
        return self.mean().item()


class Gain(nn.Parameter):
    pass


image = torch.rand(2, 3).as_subclass(Image)
print(type(image * 2).__name__, type(image[0]).__name__, (image + 1).brightness(), image)
print(type(nn.Linear(3, 1)(image)).__name__, type(pickle.loads(pickle.dumps(image))).__name__)


class RoundThrough(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu")
    def forward(ctx, x, levels):
        ctx.save_for_backward(x)
        return torch.round(x * levels) / levels

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0].abs() < 1), None


class QuantizedConv(nn.Conv2d):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.gain = Gain(torch.ones(()))

    def forward(self, x):
        return self._conv_forward(x, RoundThrough.apply(self.weight, 16) * self.gain, self.bias)

    def extra_repr(self):
        return super().extra_repr() + ", levels=16"


class Symmetric(nn.Module):
    def forward(self, weight):
        return weight.triu() + weight.triu(1).transpose(-1, -2)


class Focal(_Loss):
    def forward(self, logits, target):
        loss = nn.functional.cross_entropy(logits, target, reduction="none")
        return getattr((1 - torch.exp(-loss)) ** 2 * loss, self.reduction)()


class Lion(Optimizer):
    def __init__(self, params, lr=required, beta=0.9):
        super().__init__(params, dict(lr=lr, beta=beta))

    @torch.no_grad()
    def step(self, closure=None):
        for group in self.param_groups:
            for p in group["params"]:
                assert not p.grad.is_sparse and not torch.is_complex(p)
                state = self.state[p]
                if len(state) == 0:
                    state["mean"] = torch.zeros_like(p, memory_format=torch.preserve_format)
                state["mean"].mul_(group["beta"]).add_(p.grad, alpha=1 - group["beta"])
                p.add_(state["mean"].sign(), alpha=-group["lr"])


class Lookahead(Optimizer):
    def __init__(self, inner):
        self.inner, self.param_groups, self.defaults = inner, inner.param_groups, inner.defaults
        self.state = defaultdict(dict)

    def step(self):
        self.inner.step()
        for p in self.param_groups[0]["params"]:
            p.data.copy_(self.state[p].setdefault("slow", p.data.clone()).lerp_(p.data, 0.5))


class Warmup(_LRScheduler):
    def get_lr(self):
        return [lr * min(1, self._step_count / 3) for lr in self.base_lrs]


class Pairs(Sampler[list[int]]):
    def __iter__(self):
        yield from (pair.tolist() for pair in torch.randperm(6).split(2))


model = nn.Sequential(
    QuantizedConv(1, 3, _pair(2), bias=False), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(3, 3)
)
parametrize.register_parametrization(model[3], "weight", Symmetric())
print(model, [isinstance(m, _BatchNorm) for m in model], type(copy.deepcopy(model)[0].gain).__name__)
optimizer = Lookahead(Lion(model.parameters(), lr=0.01))
scheduler = Warmup(optimizer)
rows = [(torch.randn(1, 2, 2), i % 3) for i in range(6)]
for x, y in DataLoader(rows, batch_sampler=Pairs(), collate_fn=lambda rows: default_collate(rows[::-1])):
    optimizer.inner.zero_grad()
    loss = Focal()(model(x), y)
    loss.backward()
    optimizer.step()
    scheduler.step()
    print(loss.item(), scheduler.get_last_lr())
print(optimizer.inner)
parametrize.remove_parametrizations(model[3], "weight")
torch.save(model, file := io.BytesIO())
print(torch.load(io.BytesIO(file.getvalue()), weights_only=False)(x))
