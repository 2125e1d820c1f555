"""A notebook on probabilistic models: a VAE, a mixture, a flow and a Gaussian process."""

import math

import torch
import torch.distributions as D
import torch.nn.functional as F
from torch import nn
from torch.distributions import constraints, transforms
from torch.distributions.kl import kl_divergence

torch.manual_seed(3)
torch.set_printoptions(precision=3, sci_mode=False)
data = torch.bernoulli(torch.rand(16, 10))


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(nn.LazyLinear(8), nn.Softplus(), nn.Linear(8, 4))
        self.decoder = nn.Linear(2, 10)
        self.register_buffer("origin", torch.zeros(2), persistent=False)

    def forward(self, x):
        mu, logvar = self.encoder(x).chunk(2, dim=-1)
        q = D.Independent(D.Normal(mu, logvar.mul(0.5).exp_()), 1)
        prior = D.Independent(D.Normal(self.origin, 1.0), 1)
        p = D.Bernoulli(logits=self.decoder(q.rsample((3,))))
        return torch.logsumexp(p.log_prob(x).sum(-1), 0) - math.log(3), kl_divergence(q, prior), q


vae = VAE()
vae(data)
optimizer = torch.optim.Adamax(vae.parameters(), 1e-2)
for epoch in range(3):
    likelihood, kl, q = vae(data)
    optimizer.zero_grad()
    (kl - likelihood).mean().backward()
    optimizer.step()
    print(f"{likelihood.mean():.3f} {kl.mean():.3f}", q, q.batch_shape, q.event_shape)
print(F.gumbel_softmax(torch.randn(2, 3), tau=0.5, hard=True))
print(D.OneHotCategorical(logits=torch.zeros(2, 3)).sample())

weights, means = torch.zeros(3, requires_grad=True), torch.randn(3, 2, requires_grad=True)
points = D.MultivariateNormal(torch.ones(2), torch.tensor([[1.0, 0.5], [0.5, 1.0]])).sample([30])
lbfgs = torch.optim.LBFGS([weights, means], max_iter=3, line_search_fn="strong_wolfe")


def closure():
    lbfgs.zero_grad()
    mixture = D.MixtureSameFamily(D.Categorical(logits=weights), D.MultivariateNormal(means, torch.eye(2)))
    loss = -mixture.log_prob(points).mean()
    loss.backward()
    return loss


print(lbfgs.step(closure).item(), closure().item(), torch.cov(points.T), torch.corrcoef(points.T))
flow = D.TransformedDistribution(
    D.Uniform(0, 1), [transforms.SigmoidTransform().inv, transforms.AffineTransform(1.0, 2.0)]
)
print(flow.log_prob(flow.sample((3,))), constraints.simplex.check(torch.ones(3)))
print(D.Beta(2.0, 3.0).mean, D.Dirichlet(torch.ones(3)).entropy(), D.Gamma(3.0, 1.0).log_prob(torch.ones(1)))

x = torch.linspace(0, 1, 8, dtype=torch.float64)[:, None]
y, scale = torch.sin(6 * x), torch.tensor(0.3, dtype=torch.float64, requires_grad=True)
K = torch.exp(-0.5 * torch.cdist(x, x) ** 2 / scale**2) + 1e-2 * torch.eye(8)
L = torch.linalg.cholesky(K)
evidence = -0.5 * (y.mT @ torch.cholesky_solve(y, L)).squeeze() - L.diagonal().log().sum()
print(torch.autograd.grad(evidence, scale), torch.logdet(K).item(), torch.pinverse(K).trace().item())
print(torch.linalg.solve_triangular(L, y, upper=False).T.detach(), torch.linalg.eigvalsh(K)[-2:].data)
print(torch.linalg.lstsq(x ** torch.arange(3), y).solution, torch.svd(points - points.mean(0)).S)
print(
    torch.quantile(points, torch.tensor([0.25, 0.75]), dim=0), torch.histc(points, 4), points.kthvalue(3, 0)
)
print(torch.special.expit(x[:2]), torch.trapezoid(y[:, 0], x[:, 0]), torch.special.ndtr(x[1]))
