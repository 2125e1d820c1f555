"""A notebook that translates with nn.Transformer, decodes by beam and nucleus, and looks inside."""

import math
from collections import OrderedDict

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.random.manual_seed(0)
PAD, BOS, WORDS, WIDTH = 0, 1, 9, 8


class Translator(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding.from_pretrained(
            torch.randn(WORDS, WIDTH), freeze=False, padding_idx=PAD
        )
        self.transformer = nn.Transformer(WIDTH, 2, 1, 1, dim_feedforward=16, dropout=0.0)
        self.generator = nn.Sequential(OrderedDict(out=nn.Linear(WIDTH, WORDS), log=nn.LogSoftmax(dim=-1)))
        angles = torch.arange(20).reshape(20, 1) * torch.exp(
            -torch.arange(0, WIDTH, 2) * math.log(1e4) / WIDTH
        )
        positions = torch.zeros((20, WIDTH))
        positions[:, 0::2], positions[:, 1::2] = torch.sin(angles), torch.cos(angles)
        self.register_buffer("positions", positions.unsqueeze(-2))

    def forward(self, source, target):
        mask = nn.Transformer.generate_square_subsequent_mask(len(target))
        padding = (source == PAD).transpose(0, 1)
        source, target = (self.embedding(s.long()) + self.positions[: s.size(0), :] for s in (source, target))
        return self.generator(self.transformer(source, target, None, mask, None, padding, None, padding))


model = Translator()
for p in model.parameters():
    if p.dim() > 1:
        nn.init.xavier_uniform_(p)
sentences = [torch.randint(2, WORDS, (n,)) for n in (4, 2, 3)]
source = pad_sequence(sentences, padding_value=PAD)
target = pad_sequence([torch.cat((torch.tensor([BOS]), s.flip(0))) for s in sentences])
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, nesterov=True)
schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=5)
history = []
for step in range(4):
    wanted = torch.full((target[1:].numel(), WORDS), 0.1 / (WORDS - 2))
    wanted.scatter_(1, target[1:].reshape(-1, 1), 0.9)
    wanted.index_fill_(0, torch.nonzero(target[1:].flatten() == PAD).squeeze(), 0.0)
    loss = nn.KLDivLoss(reduction="batchmean")(model(source, target[:-1]).view(-1, WORDS), wanted)
    optimizer.zero_grad(), loss.backward(), optimizer.step(), schedule.step()
    history.append(loss.detach())
print(np.round(history, 3), min(history), sorted(history)[-1], sum(history) / len(history))

model.eval()
with torch.no_grad():
    beams, scores = torch.ones(1, 1).fill_(BOS).type_as(source), torch.zeros(1)
    for _ in range(3):
        logits = model(source[:, :1].repeat(1, beams.size(1)), beams)[-1]
        scores, best = (scores[:, None] + logits).view(-1).topk(2, 0, True, True)
        beams = torch.vstack([beams[:, torch.div(best, WORDS, rounding_mode="floor")], best % WORDS])
    print(beams.t().tolist(), scores)
    ordered, order = torch.sort(logits, descending=True)
    remove = torch.cumsum(ordered.softmax(-1), dim=-1) > 0.7
    remove[..., 1:] = remove[..., :-1].clone()
    remove[..., 0] = 0
    logits[remove.scatter(1, order, remove)] = -float("Inf")
    print(logits, torch.multinomial(logits.softmax(-1), num_samples=1))

seen = {}
attention = model.transformer.decoder.layers[0].multihead_attn
attention.register_forward_pre_hook(lambda m, a, kw: (a, kw | {"need_weights": True}), with_kwargs=True)
attention.register_forward_hook(lambda m, args, out: seen.update(weights=out[1].detach()))
handle = model.get_submodule("generator.out").register_full_backward_hook(
    lambda m, i, o: seen.update(slope=i[0])
)
with torch.autograd.set_detect_anomaly(True):
    model(source, target[:-1]).amax(-1).sum().backward()
handle.remove()
print(seen["weights"][1], seen["slope"].abs().sum())
vectors = nn.functional.normalize(model.embedding.weight.data)
print(
    torch.cosine_similarity(vectors[2:3], vectors).argsort(descending=True), source.unique(return_counts=True)
)
print(torch.linalg.svdvals(vectors - vectors.mean(0))[:2])
print(f"{sum(p.nelement() * p.element_size() for p in model.parameters()):,} bytes", 3 in source)
traced = torch.jit.trace(model.generator, torch.rand(1, WIDTH))
print(torch.allclose(traced(vectors), model.generator(vectors), atol=1e-6))
