"""Teach a ResNet-18 that was trained on ImageNet a new task, from a hundred images of each class.

A model is a tree of modules, so surgery is assignment: the script swaps the head and an activation, freezes
the rest, and looks inside with hooks. The task is Fashion-MNIST, or with --images your own pictures.
It uses only the API of PyTorch and torchvision: change the imports, and it runs there too.
"""

import argparse
import gzip
import sys
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import minitorch as torch
import minitorch.nn.functional as F
from minitorch import nn
from minitorch.utils.data import DataLoader, Subset, TensorDataset

try:
    from minitorch.vision import datasets, models, transforms
except ModuleNotFoundError:
    sys.exit("This example needs Pillow. Get it with: pip install pillow")

DEBIAN_FILES = Path("/usr/share/datasets/fashion-mnist")
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]  # of ImageNet's pixels, which the weights expect


def require(module, package):
    """Import an optional package, or stop with one line on how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        sys.exit(f"This example needs {package}. Get it with: pip install {package}")


def load_pretrained(name):
    """ResNet-18 with the weights in a .safetensors file, or in a model of the Hugging Face Hub."""
    if not name.endswith(".safetensors"):
        name = require("huggingface_hub", "huggingface_hub").hf_hub_download(name, "model.safetensors")
    arrays = require("safetensors.numpy", "safetensors").load_file(name)
    model = models.resnet18()
    model.load_state_dict({key: torch.from_numpy(array) for key, array in arrays.items()})
    return model.eval()


# The data


def unpack_debian_files(root):
    """Put the files of Debian's package, if it is installed, where FashionMNIST looks for them."""
    for archive in DEBIAN_FILES.glob("*.gz"):
        target = root / "FashionMNIST" / "raw" / archive.stem
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            target.with_suffix(".partial").write_bytes(gzip.decompress(archive.read_bytes()))
            target.with_suffix(".partial").replace(target)


def fashion_mnist(root, transform, download):
    unpack_debian_files(root)
    if not download and not (root / "FashionMNIST").exists():
        sys.exit("This example needs Fashion-MNIST. Add --download, or: apt install dataset-fashion-mnist")
    to_rgb = transforms.Grayscale(num_output_channels=3)
    return datasets.FashionMNIST(root, transform=transforms.Compose([to_rgb, transform]), download=download)


def load_data(args):
    """The classes' names, up to --per-class images of each to train on, and as many others to test on."""
    fit = [transforms.Resize(args.size), transforms.CenterCrop(args.size)]
    transform = transforms.Compose([*fit, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    if args.images:
        images = datasets.ImageFolder(args.images, transform)
    else:
        images = fashion_mnist(args.data, transform, args.download)

    labels, members = torch.as_tensor(images.targets).tolist(), defaultdict(list)
    for index in torch.randperm(len(images)).tolist():
        members[labels[index]].append(index)
    if len(members) < 2 or min(map(len, members.values())) < 2:
        raise ValueError("it takes at least two classes, with at least two images each")
    chosen = [indices[: 2 * args.per_class] for indices in members.values()]
    halves = ([index for indices in chosen for index in indices[half::2]] for half in (0, 1))
    return images.classes, *(Subset(images, half) for half in halves)


# Surgery


def replace_modules(module, kind, make):
    """Put a new `make()` wherever a module of this kind is, at any depth."""
    for name, child in module.named_children():
        if isinstance(child, kind):
            setattr(module, name, make())
        else:
            replace_modules(child, kind, make)


@torch.no_grad()
def extract_features(model, dataset, device):
    """What the head is given for each image. A hook reads it on its way, with no change to `forward`."""
    features, labels = [], []
    with model.fc.register_forward_pre_hook(lambda module, inputs: features.append(inputs[0].cpu())):
        for images, targets in progress(DataLoader(dataset, batch_size=25), "Extracting features"):
            model(images.to(device))
            labels.append(targets)
    return TensorDataset(torch.cat(features), torch.cat(labels))


def grad_cam(model, images):
    """The predicted classes, and maps of where the last stage found evidence for them (Selvaraju et al.)."""
    outputs = []
    with model.layer4.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
        best, guesses = model.eval()(images).max(dim=1)
    (gradient,) = torch.autograd.grad(best.sum(), outputs)
    importance = gradient.mean((2, 3), keepdim=True)  # of each channel, to the winning score
    maps = (importance * outputs[0].detach()).sum(1, keepdim=True).relu()
    return guesses, F.interpolate(maps, images.shape[2:], mode="bilinear")[:, 0]


# Training


def progress(items, title):
    return require("tqdm", "tqdm").tqdm(items, title, leave=False)


def train(model, dataset, epochs, lr, device):
    """Fit the parameters that are not frozen. Returns each step's loss."""
    # Batch norm cannot learn from a last batch of one image.
    batches = DataLoader(dataset, batch_size=min(25, len(dataset)), shuffle=True, drop_last=True)
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(batches))
    losses = []
    for epoch in range(epochs):
        for inputs, labels in progress(batches, f"Epoch {epoch + 1}/{epochs}"):
            loss = F.cross_entropy(model(inputs.to(device)), labels.to(device))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.detach())
    return torch.stack(losses).tolist()


@torch.no_grad()
def accuracy(model, dataset, device):
    model.eval()
    batches = progress(DataLoader(dataset, batch_size=25), "Testing")
    return sum((model(x.to(device)).argmax(1).cpu() == y).sum().item() for x, y in batches) / len(dataset)


def transfer(model, classes, training, test, args):
    """Train a new head on the frozen network, and then the last stage with it. Returns the losses."""
    model.requires_grad_(False)
    model.fc = nn.Linear(model.fc.in_features, len(classes))  # a new module is not frozen
    model.to(args.device)
    # A frozen network gives an image the same features in every epoch, so they are computed once.
    training_features, test_features = (
        extract_features(model, part, args.device) for part in (training, test)
    )
    losses = train(model.fc, training_features, 10 * args.epochs, 3e-3, args.device)
    print(f"A new head on the frozen network: {accuracy(model.fc, test_features, args.device):.1%}")

    # LeakyReLU is so near to ReLU that the weights still fit, and passes a gradient to units that are off.
    replace_modules(model.layer4, nn.ReLU, nn.LeakyReLU)
    model.layer4.requires_grad_(True)
    model.eval()  # freezing stops gradients only: in training mode, batch norm's averages would still change
    model.layer4.train()
    return losses + train(model, training, args.epochs, 1e-3, args.device)


def plot(figure, model, classes, test, device):
    """Draw test images of all classes, and under each the places that decided its prediction."""
    shown = Subset(test, range(0, len(test), max(len(test) // 10, 1)))
    images, labels = next(iter(DataLoader(shown, batch_size=10)))
    guesses, maps = grad_cam(model, images.to(device))
    pixels = (images.permute(0, 2, 3, 1) * torch.tensor(STD) + torch.tensor(MEAN)).clamp(0, 1).numpy()
    figure.suptitle("Predictions (mistakes in red, with the truth), and where the network found its evidence")
    columns = figure.subplots(2, len(images), subplot_kw={"xticks": [], "yticks": []}).T
    for (top, bottom), image, heat, guess, label in zip(
        columns, pixels, maps, guesses.tolist(), labels.tolist()
    ):
        caption = classes[guess] if guess == label else f"{classes[guess]}\n({classes[label]})"
        top.set_title(caption, color="black" if guess == label else "tab:red", fontsize=9, parse_math=False)
        top.imshow(image)
        bottom.imshow(image)
        bottom.imshow(heat.cpu().numpy(), cmap="inferno", alpha=0.6)


# The command


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(
        description="Adapt a pretrained ResNet-18 to new classes.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--model", default="timm/resnet18.a1_in1k", help="on the Hugging Face Hub, or a .safetensors file")
    add("--images", type=Path, help="has a folder of pictures for each class; if none, Fashion-MNIST")
    add("--device", default="cpu", help="cpu or cuda")
    add("--seed", type=int, default=0, help="of the chosen images, the head and the batches")
    add("--quick", action="store_true", help="a few small images, to see that everything works")
    add("--out", type=Path, default="out/resnet_surgery", help="the folder for the model and the picture")
    add("--data", type=Path, default="out/data", help="the folder that has, or gets, FashionMNIST/raw")
    add("--download", action="store_true", help="download Fashion-MNIST if it is not there")
    add("--per-class", type=positive, default=100, help="images to train on, and as many to test on")
    add("--size", type=positive, default=112, help="the height and width that the images are given")
    add("--epochs", type=positive, default=3, help="of fine-tuning; the head alone gets ten times as many")
    if parser.parse_args(arguments).quick:
        parser.set_defaults(per_class=5, size=40, epochs=1)
    args = parser.parse_args(arguments)

    # Whatever can go wrong should do so now, not after the training.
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
    figure = require("matplotlib.figure", "matplotlib").Figure(figsize=(12, 3.3), layout="constrained")
    torch.manual_seed(args.seed)
    try:
        classes, training, test = load_data(args)
    except (RuntimeError, OSError, ValueError) as error:
        sys.exit(f"Cannot use {args.images or args.data}: {error}")
    try:
        model = load_pretrained(args.model)
    except Exception as error:  # the Hub's client and safetensors share no narrower type
        reason = str(error).strip().partition("\n")[0]
        sys.exit(f"Cannot load {args.model}. Go online, or give --model a .safetensors file. ({reason})")

    print(f"{len(classes)} classes, {len(training):,} images to train on and {len(test):,} to test on")
    try:
        transfer(model, classes, training, test, args)
    except OSError as error:  # a picture is read only when its turn comes
        sys.exit(f"Cannot read a picture: {error} {' '.join(getattr(error, '__notes__', []))}")
    score = accuracy(model, test, args.device)
    plot(figure, model, classes, test, args.device)
    figure.savefig(args.out / "resnet_surgery.png")
    torch.save(model.cpu().state_dict(), args.out / "model.pt")
    print(f"Saved model.pt and resnet_surgery.png in {args.out}")
    print(f"With the last stage fine-tuned too: {score:.1%}")


if __name__ == "__main__":
    main()
