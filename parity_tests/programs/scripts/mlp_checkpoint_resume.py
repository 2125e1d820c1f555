"""Train an MLP on three spirals, stop halfway, and resume from a checkpoint."""

import argparse
import math
import os
import tempfile

import torch
from torch import nn
from torch.optim.lr_scheduler import StepLR
from torch.utils.data import DataLoader, TensorDataset, random_split


def spirals(per_class):
    radius = torch.linspace(0.1, 1.0, per_class)
    points, labels = [], []
    for k in range(3):
        angle = 2 * math.pi * k / 3 + 3.0 * radius + 0.15 * torch.randn(per_class)
        points.append(torch.stack([radius * angle.cos(), radius * angle.sin()], dim=1))
        labels.append(torch.full((per_class,), k, dtype=torch.long))
    return TensorDataset(torch.cat(points), torch.cat(labels))


class Classifier(nn.Module):
    def __init__(self, width=32):
        super().__init__()
        self.body = nn.Sequential(
            nn.Linear(2, width), nn.ReLU(), nn.Dropout(0.1), nn.Linear(width, width), nn.Tanh()
        )
        self.head = nn.Linear(width, 3)

    def forward(self, x):
        return self.head(self.body(x))


def build(args, device):
    model = Classifier().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr, weight_decay=1e-4)
    return model, optimizer, StepLR(optimizer, step_size=2, gamma=0.7)


def run_epoch(epoch, model, optimizer, scheduler, train_loader, val_loader, device):
    criterion = nn.CrossEntropyLoss()
    model.train()
    running = 0.0
    for x, y in train_loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        running += loss.item() * x.size(0)
    scheduler.step()

    model.eval()
    correct = 0
    with torch.no_grad():
        for x, y in val_loader:
            _, predicted = torch.max(model(x.to(device)), 1)
            correct += (predicted == y.to(device)).sum().item()
    print(
        f"epoch {epoch}: loss {running / len(train_loader.dataset):.4f}  "
        f"val {correct}/{len(val_loader.dataset)}  next lr {scheduler.get_last_lr()[0]:.5f}"
    )


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.02)
    parser.add_argument("--cuda", action="store_true")
    args = parser.parse_args()
    device = torch.device("cuda" if args.cuda and torch.cuda.is_available() else "cpu")
    torch.manual_seed(42)

    train_set, val_set = random_split(spirals(100), [240, 60])
    loaders = DataLoader(train_set, batch_size=32, shuffle=True), DataLoader(val_set, batch_size=25)
    print("batches:", [len(loader) for loader in loaders], "first indices:", train_set.indices[:6])

    model, optimizer, scheduler = build(args, device)
    print(model)
    print("parameters:", sum(p.numel() for p in model.parameters() if p.requires_grad))
    for epoch in range(1, 4):
        run_epoch(epoch, model, optimizer, scheduler, *loaders, device)

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "checkpoint.pt")
        torch.save(
            {
                "epoch": epoch,
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "scheduler": scheduler.state_dict(),
                "rng": torch.get_rng_state(),
            },
            path,
        )
        for epoch in range(4, 7):
            run_epoch(epoch, model, optimizer, scheduler, *loaders, device)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)

    print("resuming:", list(checkpoint["model"]))
    print(
        "Adam state:",
        sorted(checkpoint["optimizer"]["state"][0]),
        checkpoint["optimizer"]["state"][0]["step"],
    )
    resumed, optimizer, scheduler = build(args, device)
    print(resumed.load_state_dict(checkpoint["model"]))
    optimizer.load_state_dict(checkpoint["optimizer"])
    scheduler.load_state_dict(checkpoint["scheduler"])
    torch.set_rng_state(checkpoint["rng"])
    for epoch in range(checkpoint["epoch"] + 1, 7):
        run_epoch(epoch, resumed, optimizer, scheduler, *loaders, device)

    print("same weights:", all(torch.equal(a, b) for a, b in zip(model.parameters(), resumed.parameters())))
    print(resumed.head.bias)


if __name__ == "__main__":
    main()
