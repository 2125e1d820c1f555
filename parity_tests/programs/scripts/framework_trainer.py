"""A framework-like trainer: autocast with checkpointing and compile, tied weights, and resuming."""

import contextlib
import dataclasses
import functools
import inspect
import itertools
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.optim import lr_scheduler, swa_utils
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


@dataclasses.dataclass
class Config:
    width: int = 8
    words: int = 11
    device: torch.device = torch.device("cpu")
    dtype: torch.dtype = torch.bfloat16


class Counting(IterableDataset[dict[str, Tensor]]):
    def __iter__(self):
        assert get_worker_info() is None
        for start in itertools.count():
            words = torch.arange(start, start + 6) % 11
            yield {"words": words[:-1], "labels": words[1:], "name": f"row{start}"}


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.qkv = nn.RMSNorm(width), nn.Linear(width, 3 * width, bias=False)

    def forward(self, x: torch.FloatTensor, mask: Tensor | None = None) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask, is_causal=mask is None)
        return x + F.gelu(mixed.transpose(1, 2).flatten(2), approximate="tanh")


class Model(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embed = nn.Embedding(config.words, config.width)
        self.blocks = nn.ModuleList(Block(config.width) for _ in range(2))
        self.head = nn.Linear(config.width, config.words, bias=False)
        self.head.weight = self.embed.weight
        nn.init.trunc_normal_(self.embed.weight, std=0.2)

    def forward(self, words, labels, **unused):
        x = self.embed(words)
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False) if self.training else block(x)
        logits = self.head(x)
        return {
            "loss": F.cross_entropy(logits.transpose(1, 2), labels, label_smoothing=0.1),
            "logits": logits,
        }


class Trainer:
    def __init__(self, config: Config) -> None:
        self.config, self.model = config, Model(config).to(config.device, non_blocking=True)
        self.compiled = torch.compile(self.model, backend="eager")
        groups = [
            {
                "params": [p for p in self.model.parameters() if (p.ndim > 1) == decays],
                "weight_decay": decays / 10,
            }
            for decays in (True, False)
        ]
        assert "fused" in inspect.signature(torch.optim.AdamW).parameters
        self.optimizer = torch.optim.AdamW(groups, lr=1e-2, fused=False)
        stages = [
            lr_scheduler.LinearLR(self.optimizer, 0.1),
            lr_scheduler.CosineAnnealingLR(self.optimizer, 9),
        ]
        self.scheduler = lr_scheduler.SequentialLR(self.optimizer, stages, [2])
        self.scaler = torch.amp.GradScaler("cpu", init_scale=4.0)
        self.average = swa_utils.AveragedModel(self.model, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.5))
        self.parts = ["model", "optimizer", "scheduler", "scaler", "average"]

    def fit(self, steps: int, mixed: bool) -> None:
        precision = (
            functools.partial(torch.autocast, "cpu", self.config.dtype) if mixed else contextlib.nullcontext
        )
        for batch in itertools.islice(DataLoader(Counting(), batch_size=3), steps):
            with precision(), torch.profiler.record_function("forward"):
                out = self.compiled(**batch)
            self.scaler.scale(out["loss"]).backward()
            self.scaler.unscale_(self.optimizer)
            norm = nn.utils.clip_grad_norm_(self.model.parameters(), 1.0, error_if_nonfinite=True)
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad(set_to_none=True)
            self.scheduler.step()
            self.average.update_parameters(self.model)
            print(f"{out['loss']:.2f} {norm:.2f}", out["logits"].dtype, self.scheduler.get_last_lr())

    @torch.inference_mode()
    def test(self) -> float:
        return self.average.eval()(**next(iter(DataLoader(Counting(), batch_size=4))))["loss"].item()


torch.manual_seed(0)
torch.set_float32_matmul_precision("high")
torch.backends.cuda.matmul.allow_tf32 = True
first = Trainer(Config())
first.fit(3, mixed=False)
state = {name: getattr(first, name).state_dict() for name in first.parts}
torch.save(state | {"config": first.config, "rng": torch.get_rng_state()}, Path("last.ckpt"))
with torch.serialization.safe_globals([Config]):
    state = torch.load(Path("last.ckpt"), map_location=lambda storage, location: storage)
second = Trainer(state["config"])
for name in second.parts:
    getattr(second, name).load_state_dict(state[name])
print(state["config"], f"{first.test():.3f}", first.test() == second.test())
print(second.model.head.weight is second.model.embed.weight, list(second.compiled.state_dict())[:2])
second.fit(2, mixed=True)
with torch.device("cpu"):
    empty = Model(Config())
print(empty.load_state_dict(state["model"], assign=True), empty.head.weight.device)
