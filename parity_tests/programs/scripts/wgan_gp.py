"""A research repository's WGAN-GP: double backward through convolutions and norms, and an averaged copy."""

import argparse
import copy

import numpy as np
import torch
from torch import autograd, nn
from torch.nn.utils import spectral_norm

parser = argparse.ArgumentParser()
parser.add_argument("--latent", type=int, default=6)
opt = parser.parse_args()
torch.manual_seed(0)
np.random.seed(0)
torch.backends.cudnn.benchmark = True
Tensor = torch.FloatTensor


class MinibatchStd(nn.Module):
    def forward(self, x):
        spread = torch.sqrt(x.var(0, unbiased=False) + 1e-8).mean()
        return torch.cat([x, spread.expand(x.size(0), 1, *x.shape[2:])], 1)


G = nn.Sequential(
    nn.Unflatten(1, (opt.latent, 1, 1)),
    nn.utils.weight_norm(nn.ConvTranspose2d(opt.latent, 8, 2, bias=False), dim=1),
    nn.BatchNorm2d(8, 0.8),
    nn.ReLU(True),
    nn.Upsample(scale_factor=2),
    nn.ReflectionPad2d(1),
    nn.Conv2d(8, 4, 3),
    nn.PixelShuffle(2),
    nn.Tanh(),
)
D = nn.Sequential(
    spectral_norm(nn.Conv2d(1, 4, 4, 2, 1)),
    nn.InstanceNorm2d(4, affine=True),
    nn.LeakyReLU(0.2, inplace=True),
    nn.Dropout2d(0.25),
    MinibatchStd(),
    nn.utils.parametrizations.spectral_norm(nn.Conv2d(5, 4, 3, padding="same", bias=False)),
    nn.GroupNorm(2, 4),
    nn.PReLU(),
    nn.MaxPool2d(2),
    nn.BatchNorm2d(4),
    nn.LayerNorm([4, 2, 2]),
    nn.SiLU(),
    nn.AdaptiveAvgPool2d(1),
    nn.Flatten(),
    nn.Linear(4, 1, bias=False),
)
print(G, list(D.state_dict()))
average = copy.deepcopy(G.state_dict())
optimizer_G = torch.optim.RMSprop(G.parameters(), lr=1e-4)
optimizer_D = torch.optim.Adam(D.parameters(), lr=1e-3, betas=(0.0, 0.9))


def gradient_penalty(real, fake):
    alpha = Tensor(np.random.random((real.size(0), 1, 1, 1)))
    mixed = (alpha * real + (1 - alpha) * fake).requires_grad_(True)
    score = D(mixed)
    ones = Tensor(real.shape[0], 1).fill_(1.0)
    slope = autograd.grad(score, mixed, ones, create_graph=True, retain_graph=True, only_inputs=True)[0]
    return ((slope.view(slope.size(0), -1).norm(2, dim=1) - 1) ** 2).mean()


one = torch.tensor(1, dtype=torch.float)
for step in range(3):
    real, z = torch.rand(4, 1, 8, 8) * 2 - 1, Tensor(np.random.normal(0, 1, (4, opt.latent)))
    D.requires_grad_(True).zero_grad()
    D(real).mean().backward(one * -1)
    D(G(z).detach()).mean().backward(one)
    penalty = gradient_penalty(real.data, G(z).data)
    (10 * penalty).backward()
    print(*(f"{p.grad.norm():.3f}" for p in D.parameters()))
    optimizer_D.step()
    for p in D.parameters():
        p.requires_grad = False
    optimizer_G.zero_grad()
    g_loss = -torch.mean(D(G(z)))
    g_loss.backward()
    optimizer_G.step()
    for name, value in G.state_dict().items():
        if value.is_floating_point():
            average[name].lerp_(value, 0.1)
    print("[%d] [penalty: %f] [G loss: %.4f]" % (step, penalty.item(), g_loss.item()))
print(G.load_state_dict(average), nn.utils.remove_weight_norm(G[1]), [n for n, _ in G[1].named_parameters()])
