"""A character-level transformer that learns to count in English."""

import inspect
import math
from dataclasses import dataclass

import torch
import torch.nn as nn
from torch.nn import functional as F


@dataclass
class Settings:
    context: int = 16
    width: int = 32
    heads: int = 4
    depth: int = 2
    dropout: float = 0.1
    steps: int = 60
    peak_lr: float = 6e-3


words = "zero one two three four five six seven eight nine".split()
text = "".join(f"{words[a]} plus {words[b]} is {words[a + b]}. " for a in range(10) for b in range(10 - a))
alphabet = sorted(set(text))
tokens = torch.tensor([alphabet.index(c) for c in text], dtype=torch.long)


class Attention(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.heads = cfg.heads
        self.qkv = nn.Linear(cfg.width, 3 * cfg.width, bias=False)
        self.out = nn.Linear(cfg.width, cfg.width)
        self.register_buffer("visible", torch.tril(torch.ones(cfg.context, cfg.context)), persistent=False)
        self.fused = False

    def forward(self, x):
        batch, time, width = x.size()
        q, k, v = (
            part.view(batch, time, self.heads, -1).transpose(1, 2)
            for part in self.qkv(x).split(width, dim=-1)
        )
        if self.fused:
            mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        else:
            scores = q @ k.transpose(-2, -1) / math.sqrt(k.size(-1))
            mixed = F.softmax(scores.masked_fill(self.visible[:time, :time] == 0, float("-inf")), dim=-1) @ v
        return self.out(mixed.transpose(1, 2).contiguous().view(batch, time, width))


class TinyGPT(nn.Module):
    def __init__(self, cfg):
        super().__init__()
        self.token = nn.Embedding(len(alphabet), cfg.width)
        self.position = nn.Parameter(0.02 * torch.randn(1, cfg.context, cfg.width))
        self.drop = nn.Dropout(cfg.dropout)
        self.layers = nn.ModuleList(
            nn.ModuleDict(
                {
                    "norm1": nn.LayerNorm(cfg.width),
                    "attend": Attention(cfg),
                    "norm2": nn.LayerNorm(cfg.width),
                    "mlp": nn.Sequential(
                        nn.Linear(cfg.width, 2 * cfg.width), nn.GELU(), nn.Linear(2 * cfg.width, cfg.width)
                    ),
                }
            )
            for _ in range(cfg.depth)
        )
        self.norm = nn.LayerNorm(cfg.width)
        self.readout = nn.Linear(cfg.width, len(alphabet), bias=False)
        self.readout.weight = self.token.weight
        self.apply(self.reset)

    @staticmethod
    def reset(module):
        if isinstance(module, (nn.Linear, nn.Embedding)):
            torch.nn.init.normal_(module.weight, mean=0.0, std=0.08)
        if getattr(module, "bias", None) is not None:
            torch.nn.init.zeros_(module.bias)

    def forward(self, ids):
        x = self.drop(self.token(ids) + self.position[:, : ids.shape[1]])
        for layer in self.layers:
            x = x + layer["attend"](layer.norm1(x))
            x = x + self.drop(layer["mlp"](layer.norm2(x)))
        return self.readout(self.norm(x))


@torch.no_grad()
def continue_text(model, prompt, length, temperature=0.7, keep=4):
    ids = torch.tensor([[alphabet.index(c) for c in prompt]])
    for _ in range(length):
        logits = model(ids[:, -cfg.context :])[:, -1, :] / temperature
        cutoff = torch.topk(logits, keep).values[:, [-1]]
        logits[logits < cutoff] = -float("inf")
        ids = torch.cat((ids, torch.multinomial(F.softmax(logits, dim=-1), num_samples=1)), dim=1)
    return "".join(alphabet[i] for i in ids[0].tolist())


torch.manual_seed(1234)
cfg = Settings()
model = TinyGPT(cfg)
print(
    f"{len(alphabet)} symbols, {tokens.numel():,} tokens, "
    f"{sum(p.numel() for p in model.parameters()):,} parameters"
)
print(
    "tied:",
    model.readout.weight is model.token.weight,
    "| tensors:",
    len(list(model.parameters())),
    "| state_dict entries:",
    len(model.state_dict()),
)

groups = [
    {"params": [p for p in model.parameters() if p.dim() >= 2], "weight_decay": 0.1},
    {"params": [p for p in model.parameters() if p.dim() < 2], "weight_decay": 0.0},
]
print("fused option:", "fused" in inspect.signature(torch.optim.AdamW).parameters)
optimizer = torch.optim.AdamW(groups, lr=cfg.peak_lr, betas=(0.9, 0.95))
print([(len(g["params"]), g["weight_decay"], g["betas"]) for g in optimizer.param_groups])

for step in range(cfg.steps):
    lr = cfg.peak_lr * min((step + 1) / 5, 0.55 + 0.45 * math.cos(math.pi * step / cfg.steps))
    for group in optimizer.param_groups:
        group["lr"] = lr
    starts = torch.randint(len(tokens) - cfg.context - 1, (16,))
    window = torch.stack([tokens[s : s + cfg.context + 1] for s in starts])
    logits = model(window[:, :-1])
    loss = F.cross_entropy(logits.view(-1, logits.size(-1)), window[:, 1:].reshape(-1))
    optimizer.zero_grad(set_to_none=True)
    loss.backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    if step % 10 == 0 or step == cfg.steps - 1:
        print(f"step {step:3d} | loss {loss.item():.4f} | grad norm {norm:.3f} | lr {lr:.2e}")

model.eval()
with torch.inference_mode():
    by_hand = model(window[:, :-1])
    for layer in model.layers:
        layer["attend"].fused = True
    print("fused attention agrees:", torch.allclose(by_hand, model(window[:, :-1]), atol=1e-4))
for prompt in ("two plus ", "five ", "one plus one is "):
    print(repr(continue_text(model, prompt, 24)))
