"""Train a small network to read handwritten digits.

The 1,797 images, of 8 by 8 pixels, ship with scikit-learn, so nothing is downloaded. The script uses
only PyTorch's API: write `torch` for `minitorch` in the imports, and it runs there too, on the same batches.
"""

import argparse
import sys
from importlib import import_module
from pathlib import Path

import minitorch as torch
from minitorch import nn
from minitorch.utils.data import DataLoader, TensorDataset, random_split


def require(module, package):
    """Import an optional package, or stop with one line on how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        sys.exit(f"This example needs {package}. Get it with: pip install {package}")


def load_data():
    """The images, as 64 pixels in [0, 1], and their labels: four fifths to train on, a fifth held out."""
    digits = require("sklearn.datasets", "scikit-learn").load_digits()
    images = torch.tensor(digits.data / 16, dtype=torch.get_default_dtype())
    labels = torch.tensor(digits.target, dtype=torch.int64)
    return random_split(TensorDataset(images, labels), [0.8, 0.2])


def make_model():
    return nn.Sequential(
        nn.Linear(64, 128),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(128, 128),
        nn.ReLU(),
        nn.Linear(128, 10),  # a score for each digit
    )


def train(model, dataset, epochs, device):
    """Fit the model, and return the loss of every step."""
    batches = DataLoader(dataset, batch_size=64, shuffle=True)
    criterion = nn.CrossEntropyLoss(label_smoothing=0.1)  # less certainty generalises better
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs)

    losses = []
    model.train()
    progress = require("tqdm", "tqdm").trange(epochs, desc="Training", unit="epoch")
    for _ in progress:
        for images, labels in batches:
            loss = criterion(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())  # not .item(), which would wait for a GPU at every step
        schedule.step()
        progress.set_postfix(loss=f"{torch.stack(losses[-len(batches) :]).mean().item():.3f}")
    return torch.stack(losses).tolist()


@torch.no_grad()
def predict(model, images, device):
    model.eval()
    return model(images.to(device)).argmax(dim=1).cpu()


def plot(figure, losses, images, labels, guesses):
    """Draw the loss, and under it some held-out digits, the misread ones first."""
    top, bottom = figure.subfigures(2, 1, height_ratios=[3, 2])
    curve = top.subplots()
    curve.plot(losses, linewidth=1)
    curve.set(title="Training loss", xlabel="step", ylabel="cross-entropy, with label smoothing")

    wrong = (guesses != labels).tolist()
    bottom.suptitle(f"Held-out digits: {sum(wrong)} of {len(wrong)} misread (in red)")
    mistakes_first = sorted(range(len(wrong)), key=lambda i: not wrong[i])
    for axes, i in zip(bottom.subplots(2, 10).flat, mistakes_first):
        axes.imshow(images[i].view(8, 8).numpy(), cmap="gray_r")
        caption = f"{labels[i]} read as {guesses[i]}" if wrong[i] else f"{labels[i]}"
        axes.set_title(caption, color="tab:red" if wrong[i] else "black", fontsize=9)
        axes.set(xticks=[], yticks=[])


def parse_arguments():
    parser = argparse.ArgumentParser(description="Train a small network to read handwritten digits.")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--epochs", type=int, default=20, help="passes over the data (default: 20)")
    parser.add_argument("--seed", type=int, default=0, help="of the split, weights and batches (default: 0)")
    parser.add_argument("--quick", dest="epochs", action="store_const", const=3, help="train for 3 epochs")
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="save a picture of the loss and the mistakes"
    )
    args = parser.parse_args()

    # Whatever can go wrong should do so now, not after the training.
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")
    try:
        torch.empty(0, device=args.device)
    except (RuntimeError, AssertionError) as error:
        parser.error(f"--device {args.device}: {error}")
    if args.plot:
        formats = require("matplotlib.backend_bases", "matplotlib").FigureCanvasBase.get_supported_filetypes()
        if args.plot.suffix[1:].lower() not in formats or not args.plot.parent.is_dir():
            parser.error("--plot needs a name such as digits.png or digits.svg, in a folder that exists")
    return args


def main():
    args = parse_arguments()
    torch.manual_seed(args.seed)
    training, held_out = load_data()
    model = make_model().to(args.device)
    losses = train(model, training, args.epochs, args.device)

    images, labels = held_out[:]
    guesses = predict(model, images, args.device)
    if args.plot:
        figure = require("matplotlib.figure", "matplotlib").Figure(figsize=(10, 6.5), layout="constrained")
        plot(figure, losses, images, labels, guesses)
        figure.savefig(args.plot)
        print(f"Saved {args.plot}")
    correct = (guesses == labels).sum().item()
    print(f"Held-out accuracy: {correct / len(labels):.2%} ({correct} of {len(labels)})")


if __name__ == "__main__":
    main()
