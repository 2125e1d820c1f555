"""Reinforcement learning as tutorials write it: REINFORCE, PPO and DQN, mixed with NumPy."""

import random
from collections import deque, namedtuple

import numpy as np
import torch
import torch.nn as nn
import torch.nn.functional as F
import torch.optim as optim
from torch.distributions.categorical import Categorical
from torch.distributions.normal import Normal
from torch.nn.utils import parameters_to_vector, vector_to_parameters

random.seed(0)
rng = np.random.default_rng(0)
torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
torch.set_num_threads(1)
device = torch.device("mps" if torch.backends.mps.is_available() else "cpu")
Transition = namedtuple("Transition", ("state", "action", "next_state", "reward"))


def layer_init(layer, std=np.sqrt(2)):
    torch.nn.init.orthogonal_(layer.weight, std)
    torch.nn.init.constant_(layer.bias, 0.0)
    return layer


def network():
    return nn.Sequential(layer_init(nn.Linear(np.prod((2, 2)), 8)), nn.Tanh(), layer_init(nn.Linear(8, 2)))


policy, memory = network().to(device), deque([], maxlen=50)
optimizer = optim.Adam(policy.parameters(), lr=1e-2, eps=1e-5, amsgrad=True)
for episode in range(3):
    state, log_probs, returns = rng.normal(size=4), [], deque()
    for t in range(6):
        seen = torch.from_numpy(state).float().unsqueeze(0)
        m = Categorical(F.softmax(policy(seen), dim=1))
        action = m.sample()
        log_probs.append(m.log_prob(action))
        state = np.roll(state, 1) + action.item()
        after = None if t == 5 else torch.tensor(state, dtype=torch.float32)[None]
        memory.append(Transition(seen, action.view(1, 1), after, torch.tensor([np.float32(state[0])])))
        returns.appendleft(state[0] + 0.9 * (returns[0] if returns else 0))
    returns = torch.tensor(returns)
    returns = (returns - returns.mean()) / (returns.std() + np.finfo(np.float32).eps.item())
    loss = torch.cat([-log_prob * R for log_prob, R in zip(log_probs, returns)]).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"Episode {episode}\t{loss:.3f}", returns.dtype, loss.dtype, m.entropy().detach().numpy().round(3))

target = network()
target.load_state_dict(policy.state_dict())
batch = Transition(*zip(*random.sample(memory, 8)))
alive = torch.tensor(tuple(map(lambda s: s is not None, batch.next_state)), dtype=torch.bool)
values, states = torch.zeros(8, device=device), torch.cat(batch.state)
with torch.no_grad():
    values[alive] = target(torch.cat([s for s in batch.next_state if s is not None])).max(1).values
expected = (values * 0.99 + torch.cat(batch.reward)).unsqueeze(1)
nn.SmoothL1Loss()(policy(states).gather(1, torch.cat(batch.action)), expected).backward()
torch.nn.utils.clip_grad_value_(policy.parameters(), 0.1)
print(policy[2].bias.grad)

log_std = nn.Parameter(torch.zeros(1, np.int64(2)))
actions, advantages, rewards = torch.zeros((8,) + (2,)), torch.zeros(8), torch.zeros(3, 2)
rewards[0] = torch.tensor(np.array([1.0, 2.0])).view(-1)
rewards[1, 0], advantages[2] = np.float64(3), np.bool_(True).item()
order = rng.permutation(8)
for start in range(0, 8, 4):
    chosen = order[start : start + 4]
    mean = policy(states[chosen])
    probs = Normal(mean, log_std.expand_as(mean).exp())
    actions[chosen] = probs.sample()
    ratio = (probs.log_prob(actions[chosen]).sum(axis=1) + 2).exp()
    clipped = torch.max(-values[chosen] * ratio, -values[chosen] * torch.clamp(ratio, 0.8, 1.2)).mean()
    print(np.mean([((ratio - 1.0).abs() > 0.2).float().mean().item()]), np.float64(0.5) * clipped.detach())
print(np.var(values.numpy()), np.argmax(values), np.array([values[0], values[1]]), np.exp(rewards))
print(torch.Tensor(np.array([True, False])), torch.as_tensor([np.ones(2), np.zeros(2)]), values * np.ones(8))

flat = parameters_to_vector(policy.parameters())
kl = torch.distributions.kl_divergence(Categorical(logits=target(states)), Categorical(logits=policy(states)))
grads = torch.autograd.grad(kl.mean(), policy.parameters(), create_graph=True)
product = torch.autograd.grad(parameters_to_vector(grads).dot(flat.detach()), policy.parameters())
vector_to_parameters(flat - 0.1 * torch.cat([g.contiguous().view(-1) for g in product]), policy.parameters())
print(policy[2].weight)
