"""Teach a small U-Net to draw the digit that you ask for, by diffusion.

Mix an image with more and more noise, and train a network to undo that at every level. To draw, start from
pure noise and step back down the levels. A *schedule* says which levels there are, and a *sampler* how to
step: DDPM visits each level and adds fresh noise, while DDIM adds none and can skip most of them.

The 1,797 images, of 8 by 8 pixels, ship with scikit-learn, so nothing is downloaded. The script uses only
PyTorch's API: write `torch` for `minitorch` in the imports, and it runs there too, on the same noise.
"""

import argparse
import math
import sys
from importlib import import_module
from pathlib import Path

import minitorch as torch
import minitorch.nn.functional as F
from minitorch import nn


def require(module, package):
    """Import an optional package, or stop with one line on how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        sys.exit(f"This example needs {package}. Get it with: pip install {package}")


def load_data():
    """The images, of shape (1797, 1, 8, 8) and in [-1, 1], and their labels."""
    digits = require("sklearn.datasets", "scikit-learn").load_digits()
    images = torch.tensor(digits.images / 8 - 1, dtype=torch.get_default_dtype())
    return images.unsqueeze(1), torch.tensor(digits.target, dtype=torch.int64)


# A schedule gives, for each level, the share of the variance that is still image (the papers' "alpha bar").


def linear_schedule(levels):
    """Ho et al. (2020): each level turns a little more of what is left into noise than the one before."""
    betas = torch.linspace(1e-4, 0.02, levels) * (1000 / levels)  # the paper has 1,000 levels
    return (1 - betas).cumprod(0)


def cosine_schedule(levels):
    """Nichol and Dhariwal (2021): the image fades evenly, so fewer levels are spent on almost pure noise."""
    times = torch.arange(1, levels + 1) / levels
    return torch.cos((times + 0.008) / 1.008 * math.pi / 2) ** 2


SCHEDULES = {"linear": linear_schedule, "cosine": cosine_schedule}


class Block(nn.Module):
    """Two convolutions and a shortcut. Between the two, the condition scales and shifts each channel."""

    def __init__(self, inputs, outputs, condition_size):
        super().__init__()
        self.first = nn.Conv2d(inputs, outputs, 3, padding=1)
        self.norm = nn.GroupNorm(4, outputs, affine=False)
        self.steer = nn.Linear(condition_size, 2 * outputs)
        self.second = nn.Conv2d(outputs, outputs, 3, padding=1)
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x, condition):
        scale, shift = self.steer(condition)[:, :, None, None].chunk(2, dim=1)
        hidden = self.norm(self.first(x)) * (1 + scale) + shift
        return self.shortcut(x) + self.second(F.silu(hidden))


class UNet(nn.Module):
    """From 8x8 down to 2x2 and up again, with each size on the way down handed across to the way up.

    It is told the share of image in its input, not the number of a level, so it suits any schedule.
    """

    def __init__(self, width=24, condition_size=64):
        super().__init__()
        self.register_buffer("frequencies", 2 ** torch.linspace(0, 5, 8))
        self.embed_share = nn.Linear(16, condition_size)
        self.embed_label = nn.Embedding(10, condition_size)
        self.condition = nn.Sequential(nn.SiLU(), nn.Linear(condition_size, condition_size), nn.SiLU())
        self.stem = nn.Conv2d(1, width, 3, padding=1)
        self.down8 = Block(width, width, condition_size)
        self.down4 = Block(width, 2 * width, condition_size)
        self.middle = Block(2 * width, 2 * width, condition_size)
        self.up4 = Block(4 * width, width, condition_size)
        self.up8 = Block(2 * width, width, condition_size)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, noisy, shares, labels):
        """Images (N, 1, 8, 8), the share of image in each (N,), and the digits asked for (N,)."""
        phases = (1 - shares).sqrt()[:, None] * self.frequencies
        waves = torch.cat([phases.sin(), phases.cos()], dim=1)
        condition = self.condition(self.embed_share(waves) + self.embed_label(labels))

        at8 = self.down8(self.stem(noisy), condition)
        at4 = self.down4(F.avg_pool2d(at8, 2), condition)
        x = self.middle(F.avg_pool2d(at4, 2), condition)
        x = self.up4(torch.cat([F.interpolate(x, scale_factor=2), at4], dim=1), condition)
        x = self.up8(torch.cat([F.interpolate(x, scale_factor=2), at8], dim=1), condition)
        return self.head(x)


def train(model, images, labels, schedule, steps, device, batch_size=64):
    """Fit the model, and return the loss of every step.

    It predicts the "velocity" of Salimans and Ho (2022): the noise where there is little of it, and minus the
    image where there is much. Predicting the noise alone says nothing about the image at the noisiest levels.
    """
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    learning_rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps, pct_start=0.15)

    losses = []
    model.train()
    progress = require("tqdm", "tqdm").trange(steps, desc="Training", unit="step")
    for step in progress:
        # Random numbers are drawn on the CPU, so that a seed means the same on every device.
        batch = torch.randint(len(images), (batch_size,))
        shares = schedule[torch.randint(len(schedule), (batch_size, 1, 1, 1))].to(device)
        clean, noise = images[batch].to(device), torch.randn(batch_size, 1, 8, 8).to(device)
        noisy = shares.sqrt() * clean + (1 - shares).sqrt() * noise
        velocity = shares.sqrt() * noise - (1 - shares).sqrt() * clean

        loss = F.mse_loss(model(noisy, shares.flatten(), labels[batch].to(device)), velocity)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        learning_rates.step()
        losses.append(loss.detach())  # not .item(), which would wait for a GPU at every step
        if step % 50 == 49:
            progress.set_postfix(loss=f"{torch.stack(losses[-50:]).mean().item():.3f}")
    return torch.stack(losses).tolist()


def ddpm_step(noisy, clean, share, next_share):
    """Draw from the distribution of the next level, given this one and a guess at the clean image."""
    beta = 1 - share / next_share
    mean = (next_share**0.5 * beta * clean + (1 - beta) ** 0.5 * (1 - next_share) * noisy) / (1 - share)
    variance = beta * (1 - next_share) / (1 - share)
    return mean + variance**0.5 * torch.randn(noisy.shape).to(noisy.device)


def ddim_step(noisy, clean, share, next_share):
    """Mix the guess at the clean image with less of the very noise that it implies (Song et al., 2021)."""
    noise = (noisy - share**0.5 * clean) / (1 - share) ** 0.5
    return next_share**0.5 * clean + (1 - next_share) ** 0.5 * noise


SAMPLERS = {"DDPM": (ddpm_step, 1), "DDIM": (ddim_step, 10)}  # the step, and how many levels it descends


@torch.no_grad()
def sample(model, labels, schedule, sampler, device):
    """Draw one image for each label."""
    step, stride = SAMPLERS[sampler]
    shares = schedule.tolist()[::-stride]
    model.eval()
    labels, x = labels.to(device), torch.randn(len(labels), 1, 8, 8).to(device)
    progress = require("tqdm", "tqdm").tqdm(shares, desc=sampler, unit="step", leave=False)
    for share, next_share in zip(progress, [*shares[1:], 1.0]):
        velocity = model(x, torch.full((len(x),), share, device=device), labels)
        clean = (share**0.5 * x - (1 - share) ** 0.5 * velocity).clamp(-1, 1)
        x = step(x, clean, share, next_share)
    return x.cpu()


def make_judge(images, labels):
    """A function that reads digits. It is a support vector machine, which knows nothing of the U-Net."""
    machine = require("sklearn.svm", "scikit-learn").SVC().fit(images.flatten(1).numpy(), labels.numpy())
    return lambda drawn: torch.tensor(machine.predict(drawn.flatten(1).numpy()))


def plot(figure, losses, schedules, sheets):
    """Draw the schedules and the loss, and under them the first samples of each sheet, a digit per row."""
    top, bottom = figure.subfigures(2, 1, height_ratios=[2, 3])
    fading, curve = top.subplots(1, 2)
    for name, schedule in schedules.items():
        fading.plot(schedule.numpy(), label=name)
    fading.set(title="Schedules", xlabel="level", ylabel="share of image")
    fading.legend()
    curve.semilogy(losses, linewidth=0.5)
    curve.set(title="Training loss", xlabel="step", ylabel="mean squared error")

    for axes, (title, images) in zip(bottom.subplots(1, len(sheets)), sheets.items()):
        cells = F.pad(images[:60], (1, 1, 1, 1), value=-1).view(-1, 10, 10, 10)  # column, digit, y, x
        axes.imshow(cells.permute(1, 2, 0, 3).reshape(100, -1).numpy(), cmap="gray_r", vmin=-1, vmax=1)
        axes.set_title(title, fontsize=10)
        axes.set(xticks=[], yticks=[])


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(description="Teach a small U-Net to draw digits, by diffusion.")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--seed", type=int, default=0, help="of the weights, batches and noise (default: 0)")
    parser.add_argument("--steps", type=int, help="of training (default: 1000, or 10 with --quick)")
    parser.add_argument(
        "--schedule", choices=SCHEDULES, default="cosine", help="to train on (default: cosine); both draw"
    )
    parser.add_argument("--quick", action="store_true", help="a few seconds, to see that everything runs")
    parser.add_argument(
        "--out", type=Path, default="out/diffusion.png", help="the picture (default: %(default)s)"
    )
    args = parser.parse_args(arguments)

    # Whatever can go wrong should do so now, not after the training.
    if args.steps is None:
        args.steps = 10 if args.quick else 1000
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    try:
        torch.empty(0, device=args.device)
    except (RuntimeError, AssertionError) as error:
        parser.error(f"--device {args.device}: {error}")
    formats = require("matplotlib.backend_bases", "matplotlib").FigureCanvasBase.get_supported_filetypes()
    if args.out.suffix[1:].lower() not in formats or args.out.is_dir():
        parser.error("--out needs the name of a file, such as diffusion.png or diffusion.svg")
    try:
        args.out.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out {args.out}: {error.strerror}")
    return args


def main(arguments=None):
    args = parse_arguments(arguments)
    levels, copies = (25, 1) if args.quick else (200, 20)
    torch.manual_seed(args.seed)
    images, labels = load_data()
    schedules = {name: make(levels) for name, make in SCHEDULES.items()}
    model = UNet().to(args.device)
    losses = train(model, images, labels, schedules[args.schedule], args.steps, args.device)

    judge, asked = make_judge(images, labels), torch.arange(10).repeat(copies)
    real = torch.stack([images[labels == digit][:copies] for digit in range(10)], dim=1).flatten(0, 1)
    sheets, verdicts = {"Real digits": real}, []
    for name, schedule in schedules.items():
        for sampler in SAMPLERS:
            drawn = sample(model, asked, schedule, sampler, args.device)
            verdicts.append((judge(drawn) == asked).float())
            title = f"{sampler}, {name}: {verdicts[-1].mean().item():.1%}"
            sheets[title] = drawn
            print(title)

    figure = require("matplotlib.figure", "matplotlib").Figure(figsize=(10, 6), layout="constrained")
    plot(figure, losses, schedules, sheets)
    figure.savefig(args.out)
    print(f"Saved {args.out}")
    right = torch.cat(verdicts)
    print(f"Read as the digit asked for: {right.mean().item():.1%} ({int(right.sum())} of {len(right)})")


if __name__ == "__main__":
    main()
