"""Does a digit string contain more high digits than low ones? A bidirectional LSTM over ragged batches."""

import random

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torch.utils.data import DataLoader, Dataset

PAD = 0
random.seed(5)
torch.manual_seed(5)


class DigitStrings(Dataset):
    def __init__(self, count: int) -> None:
        self.rows = [[random.randint(1, 8) for _ in range(random.randint(2, 9))] for _ in range(count)]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, i: int) -> tuple[Tensor, int]:
        row = self.rows[i]
        return torch.LongTensor(row), int(2 * sum(d > 4 for d in row) > len(row))


def collate(samples: list[tuple[Tensor, int]]) -> tuple[Tensor, Tensor, Tensor]:
    rows, labels = zip(*samples)
    lengths = torch.tensor([len(r) for r in rows])
    return (
        pad_sequence(rows, batch_first=True, padding_value=PAD),
        lengths,
        torch.tensor(labels, dtype=torch.float32),
    )


class Reader(nn.Module):
    def __init__(self, hidden: int = 12) -> None:
        super().__init__()
        self.embed = nn.Embedding(9, 6, padding_idx=PAD)
        self.lstm = nn.LSTM(6, hidden, num_layers=2, batch_first=True, bidirectional=True)
        self.score = nn.Linear(4 * hidden, 1)

    def forward(self, digits: Tensor, lengths: Tensor) -> Tensor:
        packed = pack_padded_sequence(
            self.embed(digits), lengths.cpu(), batch_first=True, enforce_sorted=False
        )
        states, (h_n, _) = self.lstm(packed)
        states, _ = pad_packed_sequence(states, batch_first=True)
        average = states.sum(dim=1) / lengths.unsqueeze(1)
        return torch.sigmoid(self.score(torch.cat([h_n[-2], h_n[-1], average], dim=1)))[:, 0]


train = DataLoader(DigitStrings(96), batch_size=16, shuffle=True, collate_fn=collate, drop_last=True)
test = DataLoader(DigitStrings(40), batch_size=40, collate_fn=collate)

digits, lengths, _ = collate([(torch.tensor(r), 0) for r in ([3, 1], [5, 6, 7, 8], [2, 4, 6])])
print(digits)
demo = pack_padded_sequence(digits, lengths, batch_first=True, enforce_sorted=False)
print(demo.data, demo.batch_sizes, demo.sorted_indices)

model = Reader()
print(model)
print([(name, tuple(p.shape)) for name, p in model.lstm.named_parameters() if name.endswith("l1_reverse")])
loss_fn = nn.BCELoss()
optimizer = torch.optim.RMSprop(model.parameters(), lr=2e-3, eps=1e-6)

for epoch in range(5):
    total = 0.0
    for digits, lengths, labels in train:
        model.zero_grad()
        loss = loss_fn(model(digits, lengths), labels)
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), max_norm=0.5)
        optimizer.step()
        total += float(loss.detach())
    print(f"Epoch [{epoch + 1}/5], Loss: {total / len(train):.4f}")

model.eval()
digits, lengths, labels = next(iter(test))
with torch.no_grad():
    probs = model(digits, lengths)
    alone = model(digits[:1, : lengths[0]], lengths[:1])
print(f"accuracy: {((probs >= 0.5).float() == labels).float().mean().item():.3f}")
print("first probabilities:", probs[:4].numpy().round(3))
print("padding is ignored:", torch.isclose(alone[0], probs[0], atol=1e-5))
print("padding row:", model.embed.weight[PAD].detach(), "grad:", model.embed.weight.grad[PAD].abs().sum())
