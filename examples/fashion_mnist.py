"""Train a convolutional network to tell ten kinds of clothing apart.

The loop has what a real project's has: a validation split, augmentation in worker processes, a schedule for
the learning rate, early stopping, and a checkpoint to resume from after Ctrl-C. The test set is used once, at
the end. The script uses only the API of PyTorch and torchvision: change the imports, and it runs there too.
"""

import argparse
import copy
import gzip
import sys
import zlib
from importlib import import_module
from pathlib import Path

import minitorch as torch
import minitorch.nn.functional as F
from minitorch import nn
from minitorch.utils.data import DataLoader, Subset

try:
    from minitorch.vision import datasets, transforms
except ModuleNotFoundError:
    sys.exit("This example needs Pillow. Get it with: pip install pillow")

DEBIAN_FILES = Path("/usr/share/datasets/fashion-mnist")


def require(module, package):
    """Import an optional package, or stop with one line on how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        sys.exit(f"This example needs {package}. Get it with: pip install {package}")


class FashionNet(nn.Module):
    """From images of (N, 1, 28, 28), with values in [0, 1], to a score for each class."""

    def __init__(self, width=16, classes=10):
        super().__init__()

        def stage(inputs, outputs):  # halves the height and the width
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            # Pooling first leaves the norm and the activation a quarter of the work.
            return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())

        self.features = nn.Sequential(stage(1, 2 * width), stage(2 * width, 4 * width))
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(4 * width * 7 * 7, 8 * width),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(8 * width, classes),
        )

    def forward(self, images):
        return self.head(self.features(images))


# The data


def unpack_debian_files(root):
    """Put the files of Debian's package, if it is installed, where FashionMNIST looks for them."""
    for archive in DEBIAN_FILES.glob("*.gz"):
        target = root / "FashionMNIST" / "raw" / archive.stem
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.with_suffix(".partial").write_bytes(gzip.decompress(archive.read_bytes()))
            target.with_suffix(".partial").replace(target)


def load_data(root, download=False, limit=None):
    """The sets to train, validate and test on. Only the first is augmented."""
    unpack_debian_files(root)
    plain = datasets.FashionMNIST(root, train=True, transform=transforms.ToTensor(), download=download)
    test = datasets.FashionMNIST(root, train=False, transform=transforms.ToTensor())
    augmented = copy.copy(plain)  # the same images, under another transform
    augmented.transform = transforms.Compose(
        [transforms.RandomCrop(28, padding=1), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    )
    order = torch.randperm(len(plain)).tolist()[:limit]
    held_out = max(len(order) // 12, 1)
    test = Subset(test, range(len(test))[:limit])
    return Subset(augmented, order[held_out:]), Subset(plain, order[:held_out]), test


# Training


def train_epoch(model, batches, optimizer, schedule, device):
    """One pass over the data. Returns each step's loss."""
    model.train()
    losses = []
    for images, labels in batches:
        loss = F.cross_entropy(model(images.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        losses.append(loss.detach())  # not .item(), which would wait for a GPU at every step
    return torch.stack(losses).tolist()


@torch.no_grad()
def predict(model, dataset, device):
    """The guessed and the true label of every image."""
    model.eval()
    batches = DataLoader(dataset, batch_size=250)
    guesses, labels = zip(*((model(images.to(device)).argmax(1).cpu(), labels) for images, labels in batches))
    return torch.cat(guesses), torch.cat(labels)


def accuracy(guesses, labels):
    return (guesses == labels).sum().item() / len(labels)


def epochs_since_best(scores):
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0


def save(state, path):
    torch.save(state, path.with_suffix(".partial"))
    path.with_suffix(".partial").replace(path)  # Ctrl-C during a save leaves the last one whole


def train(model, training, validation, args):
    """Fit the model, and leave it with the weights of its best epoch. Returns the losses and the scores."""
    batches = DataLoader(training, args.batch_size, shuffle=True, num_workers=args.workers)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 4e-3, total_steps=args.epochs * len(batches))
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    # Another seed would split the images anew, and validate on some that the model has trained on.
    settings = {name: getattr(args, name) for name in ("seed", "limit", "epochs", "batch_size", "width")}
    path, losses, scores, best = args.out / "checkpoint.pt", [], [], None
    if args.resume:
        saved = torch.load(path, map_location="cpu")
        if changed := [name for name in settings if saved["settings"][name] != settings[name]]:
            sys.exit(f"Cannot resume: {path} was saved with another {', '.join(changed)}")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])  # so shuffling and augmentation go on as if nothing had happened
        losses, scores, best = saved["losses"], saved["scores"], saved["best"]

    while len(scores) < args.epochs:
        if epochs_since_best(scores) >= args.patience:
            print(f"Stopping early: {args.patience} epochs have brought no improvement")
            break
        title = f"Epoch {len(scores) + 1}/{args.epochs}"
        progress = require("tqdm", "tqdm").tqdm(batches, title, leave=False, unit="batch")
        losses += train_epoch(model, progress, optimizer, schedule, args.device)
        scores.append(accuracy(*predict(model, validation, args.device)))
        if epochs_since_best(scores) == 0:
            best = copy.deepcopy(model.state_dict())  # a state_dict alone would go on changing with the model
        state = {name: part.state_dict() for name, part in parts.items()}
        state |= {"settings": settings, "losses": losses, "scores": scores, "best": best}
        save(state | {"random": torch.get_rng_state()}, path)
        loss = sum(losses[-len(batches) :]) / len(batches)
        print(f"{title}: training loss {loss:.3f}, validation accuracy {scores[-1]:.2%}", flush=True)
    model.load_state_dict(best)
    return losses, scores


def plot(figure, losses, scores, test, guesses):
    """Draw the two curves, and under them the first test images with what the model takes them for."""
    top, bottom = figure.subfigures(2, 1)
    left, right = top.subplots(1, 2)
    left.plot(losses, linewidth=0.5)
    left.set(title="Training loss", xlabel="step", ylabel="cross-entropy")
    epochs = range(1, len(scores) + 1)
    right.plot(epochs, [100 * score for score in scores], marker="o")
    right.set(title="Validation accuracy", xlabel="epoch", ylabel="%", xticks=epochs)

    bottom.suptitle("Test images and their predicted classes (mistakes in red, with the truth)")
    names = test.dataset.classes
    for axes, (image, label), guess in zip(bottom.subplots(2, 10).flat, test, guesses.tolist()):
        axes.imshow(image[0].numpy(), cmap="gray_r")
        caption = names[guess] if guess == label else f"{names[guess]}\n({names[label]})"
        axes.set_title(caption, color="black" if guess == label else "tab:red", fontsize=9)
        axes.set(xticks=[], yticks=[])


# The command


def at_least(lowest):
    def integer(text):
        if int(text) < lowest:
            raise argparse.ArgumentTypeError(f"must be at least {lowest}")
        return int(text)

    return integer


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(
        description="Train a convolutional classifier on Fashion-MNIST.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--device", default="cpu", help="cpu or cuda")
    add("--seed", type=int, default=0, help="of the split, weights, batches and augmentation")
    add("--quick", action="store_true", help="a tiny model and a few images, to see that everything works")
    add("--out", type=Path, default="out/fashion_mnist", help="the folder for the model and the picture")
    add("--data", type=Path, default="out/data", help="the folder that has, or gets, FashionMNIST/raw")
    add("--download", action="store_true", help="download the data set if it is not there")
    add("--limit", type=at_least(2), help="use only this many training and test images")
    add("--epochs", type=at_least(1), default=3, help="passes over the data, at most")
    add("--patience", type=at_least(1), default=2, help="stop after this many epochs without improvement")
    add("--batch-size", type=at_least(1), default=128, help="images in a batch")
    add("--width", type=at_least(1), default=16, help="the layers' sizes are multiples of this")
    add("--workers", type=at_least(0), default=1, help="processes that load and augment the images")
    add("--resume", action="store_true", help="go on after the last finished epoch in --out")
    if parser.parse_args(arguments).quick:
        parser.set_defaults(limit=600, epochs=2, batch_size=32, width=4)
    args = parser.parse_args(arguments)

    # Whatever can go wrong should do so now, not after the training.
    if args.resume and not (args.out / "checkpoint.pt").is_file():
        parser.error(f"--resume: there is no checkpoint.pt in {args.out}")
    try:
        torch.empty(0, device=args.device)
    except (RuntimeError, AssertionError) as error:
        parser.error(f"--device {args.device}: {error}")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out {args.out}: {error.strerror}")
    return args


def main(arguments=None):
    args = parse_arguments(arguments)
    figure = require("matplotlib.figure", "matplotlib").Figure(figsize=(11, 6.5), layout="constrained")
    torch.manual_seed(args.seed)
    try:
        training, validation, test = load_data(args.data, args.download, args.limit)
    except (RuntimeError, OSError, EOFError, zlib.error) as error:
        if args.download or "not found" not in str(error):
            sys.exit(f"Cannot use Fashion-MNIST in {args.data}: {error}")
        sys.exit("This example needs Fashion-MNIST. Add --download, or: apt install dataset-fashion-mnist")

    model = FashionNet(args.width).to(args.device)
    size = sum(p.numel() for p in model.parameters())
    print(f"{size:,} parameters, {len(training):,} images to train on and {len(validation):,} to validate on")
    try:
        losses, scores = train(model, training, validation, args)
    except KeyboardInterrupt:
        sys.exit("Stopped. A checkpoint is saved after every epoch: add --resume to go on.")

    guesses, labels = predict(model, test, args.device)
    save(model.cpu().state_dict(), args.out / "model.pt")
    plot(figure, losses, scores, test, guesses)
    figure.savefig(args.out / "fashion_mnist.png")
    print(f"Saved model.pt and fashion_mnist.png in {args.out}")
    print(f"Test accuracy: {accuracy(guesses, labels):.2%} of {len(labels):,} images")


if __name__ == "__main__":
    main()
