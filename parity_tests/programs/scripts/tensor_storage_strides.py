"""Lecture demo: a tensor is a storage plus a shape, strides and an offset."""

import numpy as np
import torch

torch.manual_seed(0)


def layout(label, t):
    same = t.untyped_storage().data_ptr() == grid.untyped_storage().data_ptr()
    print(
        f"{label:<12} shape={tuple(t.shape)} stride={t.stride()} offset={t.storage_offset()} "
        f"contiguous={t.is_contiguous()} shares={same}"
    )


grid = torch.arange(24, dtype=torch.float32).view(2, 3, 4)
layout("base", grid)
layout("slice", grid[1, :, 1::2])
layout("permute", grid.permute(2, 0, 1))
layout("expand", grid[:, :1].expand(-1, 5, -1))
layout("unfold", grid.flatten().unfold(0, 4, 5))
layout("diagonal", grid[1].diagonal())
layout("reshape", grid.transpose(1, 2).reshape(2, 12))
layout("fancy", grid[:, [2, 0]])
layout("t() + 1", grid[0].t() + 1)
print(grid.untyped_storage().nbytes(), "bytes for", grid.numel(), "x", grid.element_size(), grid.size())

try:
    grid.transpose(0, 2).view(-1)
except RuntimeError as err:
    print("view refused:", type(err).__name__)

# Writing through a view changes every tensor that shares the storage.
column = grid[0, :, 2]
column.mul_(-1)
grid[0][grid[0] > 8] = 0.5
print(grid[0])
print(torch.as_strided(torch.arange(6), size=(3, 4), stride=(1, 1)))

# NumPy arrays and tensors can share memory too.
arr = np.linspace(0, 1, 4)
shared, copied = torch.from_numpy(arr), torch.tensor(arr)
arr *= 10
print(shared, copied.float())
shared.add_(1)
print(arr.round(2), np.asarray(grid[1, 0]).dtype)

# Type promotion is not NumPy's.
ints = torch.tensor([1, 2, 3])
print(
    (ints / 2).dtype,
    (ints * 2.5).dtype,
    (ints + torch.ones(3, dtype=torch.half)).dtype,
    (torch.ones(3) * torch.tensor(2.0, dtype=torch.float64)).dtype,
    (ints > 1).sum().dtype,
)
print(ints // 2, -ints % 2, torch.tensor([250], dtype=torch.uint8) + 10)

# Broadcasting, reductions and indexing on random numbers.
scores = torch.randn(3, 4)
print(scores - scores.mean(dim=1, keepdim=True))
best = scores.max(dim=1)
print(best.values, best.indices)
print(scores.gather(1, best.indices[:, None]).squeeze(1).equal(best.values), scores[torch.arange(3), ints])
print(torch.zeros(4).scatter_add_(0, torch.randint(4, (6,)), torch.rand(6)), torch.randperm(6))
print(torch.einsum("ij,kj->ik", scores, scores).diag().sqrt(), scores.norm(dim=1).sum())
print(torch.arange(2000), torch.tensor([1e-6, 1.0]), torch.empty(0, 3))
