"""Train a small GPT to continue any text file, one character at a time.

By default the text is Python's language reference, which ships with Python, so nothing is downloaded. The
training loop has what those of large models have: gradient accumulation and clipping, a guard against steps
that are not finite, checkpoints to resume from and, to save memory, autocast and recomputed activations.
The script uses only PyTorch's API: write `torch` for `minitorch` in the imports, and it runs there too.
"""

import argparse
import io
import math
import sys
import tempfile
import unicodedata
import zlib
from collections import Counter
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

import minitorch as torch
import minitorch.nn.functional as F
from minitorch import nn
from minitorch.utils.checkpoint import checkpoint
from minitorch.utils.data import DataLoader, Dataset, Subset, default_collate

LONGEST_PASSAGE = 1000  # characters; text without blank lines is cut into pieces of about this size
VALIDATION_WINDOWS = 512  # at most, so that a huge file is as quick to evaluate as a small one


def require(module, package):
    """Import an optional package, or stop with one line on how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        sys.exit(f"This example needs {package}. Get it with: pip install {package}")


# The model


class Attention(nn.Module):
    """Each position gathers what it needs from the positions up to itself."""

    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.query_key_value = nn.Linear(width, 3 * width)
        self.output = nn.Linear(width, width)

    def forward(self, x):
        batch, length, width = x.shape
        projected = self.query_key_value(x).view(batch, length, 3, self.heads, width // self.heads)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()  # each (batch, head, position, feature)
        gathered = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self.output(gathered.transpose(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.attention = nn.Sequential(nn.LayerNorm(width), Attention(width, heads))
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x):
        x = x + self.attention(x)
        return x + self.mlp(x)


class CharGPT(nn.Module):
    """Takes (batch, length) character numbers, and scores every character as the next at each position."""

    def __init__(self, alphabet_size, context=64, width=128, depth=3, heads=4, recompute=False):
        super().__init__()
        self.context, self.recompute = context, recompute
        self.characters = nn.Embedding(alphabet_size, width)
        self.positions = nn.Embedding(context, width)
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Linear(width, alphabet_size)
        for embedding in (self.characters, self.positions):
            nn.init.normal_(embedding.weight, std=0.1)  # the default of 1 would drown what the blocks add

    def forward(self, ids):
        x = self.characters(ids) + self.positions.weight[: ids.shape[1]]
        for block in self.blocks:
            # A checkpointed block keeps only its input, and runs again when backward needs the rest.
            x = checkpoint(block, x, use_reentrant=False) if self.recompute and self.training else block(x)
        return self.head(self.norm(x))


# The data


class Windows(Dataset):
    """Item i is the `context` characters from position i on, and the character that follows each."""

    def __init__(self, ids, context):
        self.ids, self.context = ids, context

    def __len__(self):
        return len(self.ids) - self.context

    def __getitem__(self, start):
        if not 0 <= start < len(self):
            raise IndexError(f"there are {len(self)} windows, so none starts at {start}")
        window = torch.tensor(self.ids[start : start + self.context + 1].astype(np.int64))
        return window[:-1], window[1:]


class Corpus(NamedTuple):
    alphabet: str  # a character's number is its position here
    training: Dataset  # a window at every position
    validation: Dataset  # windows that do not overlap
    pairs: Counter  # how often one number follows another in the training text


def read_passages(path=None, encoding="utf-8"):
    """The paragraphs of a file, or else of Python's reference, one at a time."""
    if path is None:
        reference = "\n".join(import_module("pydoc_data.topics").topics.values())
    with io.StringIO(reference) if path is None else open(path, encoding=encoding) as file:
        passage = ""
        while line := file.readline(LONGEST_PASSAGE):
            if "\0" in line:
                raise UnicodeError("it holds zero bytes")
            # Some programs save an accented letter as two characters; NFC makes it one.
            passage += unicodedata.normalize("NFC", line.removeprefix("\N{BYTE ORDER MARK}"))
            if line.isspace() or len(passage) >= LONGEST_PASSAGE:
                yield passage
                passage = ""
        yield passage


def is_held_out(passage):
    """True for one passage in ten. Its words decide, so a repeated passage is never on both sides.

    Holding out the end of the text would flatter the model: Python's reference has many passages twice.
    """
    return zlib.crc32("".join(passage.split()).encode()) % 10 == 1


def load_corpus(path=None, context=64, encoding="utf-8"):
    """Stream the text into two temporary files of character numbers, so it need not fit in memory."""
    numbers, pairs, last = {}, Counter(), []
    with tempfile.TemporaryFile() as training, tempfile.TemporaryFile() as validation:
        for passage in read_passages(path, encoding):
            ids = [numbers.setdefault(character, len(numbers)) for character in passage]
            file = validation if is_held_out(passage) else training
            file.write(np.array(ids, np.int32).tobytes())
            if file is training:
                pairs.update(pairwise(last + ids))
                last = ids[-1:]
        if not numbers:
            raise ValueError("it is empty")
        lengths = [file.tell() // 4 for file in (training, validation)]
        if min(lengths) <= context:
            raise ValueError(
                f"it is too short or repeats itself: {lengths[0]} characters to train on and {lengths[1]} "
                f"held out, and each needs over {context}. Give a longer text or a smaller --context"
            )
        training, validation = (
            Windows(np.memmap(file, np.int32, "r"), context) for file in (training, validation)
        )
    stride = max(context, math.ceil(len(validation) / VALIDATION_WINDOWS))
    return Corpus("".join(numbers), training, Subset(validation, range(0, len(validation), stride)), pairs)


def random_batch(windows, size):
    return default_collate([windows[start] for start in torch.randint(len(windows), (size,)).tolist()])


def bigram_loss(corpus, smoothing=0.1):
    """The validation loss of the model to beat, which predicts each character from the one before alone."""
    totals = Counter()
    for (first, _), count in corpus.pairs.items():
        totals[first] += count
    likelihoods = [
        (corpus.pairs[first, second] + smoothing) / (totals[first] + smoothing * len(corpus.alphabet))
        for inputs, targets in corpus.validation
        for first, second in zip(inputs.tolist(), targets.tolist())
    ]
    return float(-np.log(likelihoods).mean())


# Training and sampling


def next_character_loss(model, inputs, targets):
    return F.cross_entropy(model(inputs).flatten(0, 1), targets.flatten())


def make_optimizer(model, steps, lr=4e-3):
    """AdamW that decays only the matrices, and a rate that warms up and then falls along a cosine."""
    groups = [
        {"params": [p for p in model.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in model.parameters() if p.dim() <= 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=lr, betas=(0.9, 0.99))

    def factor(step):
        return min(1, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2

    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, factor)


def train_step(model, optimizer, batches, device, autocast=False):
    """One update from the mean gradient of several batches. Returns the loss, or None if it was skipped."""
    model.train()
    optimizer.zero_grad()
    total = 0
    for inputs, targets in batches:  # gradients add up, but only one batch's activations are ever held
        with torch.autocast(torch.device(device).type, torch.bfloat16, enabled=autocast):
            loss = next_character_loss(model, inputs.to(device), targets.to(device)) / len(batches)
        loss.backward()
        total += loss.detach()
    norm = nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
    if not norm.isfinite():  # one such update would leave NaN in the weights and in Adam's averages for good
        return None
    optimizer.step()
    return total.item()


@torch.no_grad()
def evaluate(model, windows, device):
    """The mean loss, in nats per character."""
    model.eval()
    total = 0
    # A loader draws a seed. From a generator of its own, evaluating does not change the training batches.
    for inputs, targets in DataLoader(windows, batch_size=32, generator=torch.Generator()):
        total += next_character_loss(model, inputs.to(device), targets.to(device)) * len(inputs)
    return total.item() / len(windows)


@torch.no_grad()
def sample(model, alphabet, prompt, length, device, temperature=0.7):
    """Continue the prompt. A temperature under 1 favours the likelier characters."""
    model.eval()
    ids = [alphabet.index(character) for character in prompt]
    for _ in range(length):
        scores = model(torch.tensor([ids[-model.context :]], device=device))[0, -1]
        ids.append(torch.multinomial(F.softmax(scores / temperature, dim=0), 1).item())
    return "".join(alphabet[i] for i in ids)


def train(model, corpus, args):
    """Fit the model, saving a checkpoint now and then. Returns every step's loss, None where skipped."""
    optimizer, schedule = make_optimizer(model, args.steps, args.lr)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule}
    settings = {name: getattr(args, name) for name in ("steps", "lr", "context", "width", "depth")}
    settings["alphabet"] = corpus.alphabet
    path, losses = args.out / "checkpoint.pt", []
    if args.resume:
        saved = torch.load(path, map_location="cpu")
        if changed := [name for name in settings if saved["settings"][name] != settings[name]]:
            sys.exit(f"Cannot resume: {path} was saved with another {', '.join(changed)}")
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        torch.set_rng_state(saved["random"])  # so the batches go on as if nothing had happened
        losses = saved["losses"]

    forward = torch.compile(model) if args.compile else model  # both have the same parameters
    steps = range(len(losses) + 1, args.steps + 1)
    progress = require("tqdm", "tqdm").tqdm(steps, "Training", args.steps, initial=len(losses), unit="step")
    for step in progress:
        batches = [random_batch(corpus.training, args.batch_size) for _ in range(args.accumulate)]
        losses.append(train_step(forward, optimizer, batches, args.device, args.autocast))
        if losses[-1] is None:
            progress.write(f"Step {step}: skipped, because the gradient is not finite")
        else:
            schedule.step()
            progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
        if step % args.save_every == 0 or step == args.steps:
            state = {name: part.state_dict() for name, part in parts.items()}
            state |= {"settings": settings, "losses": losses, "random": torch.get_rng_state()}
            torch.save(state, path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)  # Ctrl-C during a save leaves the last one whole
            if step < args.steps:
                loss = evaluate(model, corpus.validation, args.device)
                progress.write(f"Step {step}: validation loss {loss:.3f}")
    return losses


# The command


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(
        description="Train a small GPT to continue a text file.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("text", nargs="?", type=Path, help="a text file of any size; if none, Python's language reference")
    add("--encoding", default="utf-8", help="of the text file")
    add("--device", default="cpu", help="cpu or cuda")
    add("--seed", type=int, default=0, help="of the weights, batches and sample")
    add("--quick", action="store_true", help="a tiny model and a few steps, to see that everything works")
    add("--out", type=Path, default="out/char_gpt", help="the folder for checkpoint.pt and sample.txt")
    add("--steps", type=positive, default=800, help="updates of the weights")
    add("--batch-size", type=positive, default=16, help="windows of text in a batch")
    add("--accumulate", type=positive, default=2, help="batches in an update")
    add("--lr", type=float, default=4e-3, help="the highest learning rate")
    add("--context", type=positive, default=64, help="characters in a window")
    add("--width", type=positive, default=128, help="features at each position, a multiple of 4")
    add("--depth", type=positive, default=3, help="transformer blocks")
    add("--autocast", action="store_true", help="save memory: multiply matrices in bfloat16")
    add("--recompute", action="store_true", help="save memory: activation checkpointing of each block")
    add("--compile", action="store_true", help="train through torch.compile")
    add("--save-every", type=positive, default=200, metavar="STEPS", help="validate and save this often")
    add("--resume", action="store_true", help="go on from the checkpoint in --out")
    add("--prompt", help="how the sample starts; if none, as the text does")
    add("--length", type=positive, default=600, help="characters to sample")
    if parser.parse_args(arguments).quick:
        parser.set_defaults(steps=20, batch_size=8, context=32, width=32, depth=2, length=80, lr=1e-2)
    args = parser.parse_args(arguments)

    # Whatever can go wrong should do so now, not after the training.
    if args.width % 4:
        parser.error("--width must be a multiple of 4, the number of attention heads")
    if not 0 < args.lr < math.inf:
        parser.error("--lr must be a positive number")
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


def load_corpus_or_exit(path, context, encoding):
    try:
        return load_corpus(path, context, encoding)
    except UnicodeError:
        sys.exit(
            f"Cannot use {path}: it is binary, or text in another encoding than {encoding}. "
            "If it is text, name its encoding, such as --encoding utf-16 or --encoding cp1252"
        )
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"Cannot use {path or 'the default text'}: {getattr(error, 'strerror', error)}")


def main(arguments=None):
    args = parse_arguments(arguments)
    corpus = load_corpus_or_exit(args.text, args.context, args.encoding)
    prompt = args.prompt or corpus.alphabet[0]
    if unknown := sorted(set(prompt) - set(corpus.alphabet)):
        sys.exit(f"--prompt has characters that the text does not: {unknown}")

    torch.manual_seed(args.seed)
    model = CharGPT(len(corpus.alphabet), args.context, args.width, args.depth, recompute=args.recompute)
    model.to(args.device)
    size = sum(p.numel() for p in model.parameters())
    print(f"{size:,} parameters, {len(corpus.training.ids):,} characters to train on")
    try:
        train(model, corpus, args)
    except KeyboardInterrupt:
        sys.exit(f"Stopped. A checkpoint is saved every {args.save_every} steps: add --resume to go on.")

    loss, baseline = evaluate(model, corpus.validation, args.device), bigram_loss(corpus)
    if not math.isfinite(loss):
        sys.exit("The training diverged. Try a lower --lr.")
    text = sample(model, corpus.alphabet, prompt, args.length, args.device)
    (args.out / "sample.txt").write_text(text + "\n", encoding="utf-8")
    print(f"\n{text}\n\nSaved sample.txt and checkpoint.pt in {args.out}")
    margin = f"{abs(1 - loss / baseline):.1%} {'under' if loss < baseline else 'over'}"
    print(f"Validation loss: {loss:.3f}, {margin} a bigram model's {baseline:.3f}")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the text's characters
    main()
