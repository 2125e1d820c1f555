"""Load a pretrained GPT-2, generate text with a key-value cache, and teach it the style of a text file.

The pretrained weights stay frozen. LoRA trains a low-rank correction beside each of the blocks' matrices;
prompt tuning trains only a few vectors that stand before every input. The default model, distilgpt2, is
downloaded once (350 MB). The default text is Python's language reference, which ships with Python.
The script uses only PyTorch's API: write `torch` for `minitorch` in the imports, and it runs there too.
"""

import argparse
import json
import math
import pickle
import re
import sys
import unicodedata
import zlib
from importlib import import_module
from pathlib import Path

import minitorch as torch
import minitorch.nn.functional as F
from minitorch import nn

FILES = ("config.json", "tokenizer.json", "model.safetensors")
MOST_CHARACTERS = 2_000_000  # that are read from the text; a default run trains on a small part of that
LEARNING_RATES = {"lora": 2e-3, "prompt": 3e-2}
# What a config.json may vary, and this model does not.
ARCHITECTURE = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "tie_word_embeddings": True,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


def require(module, package):
    """Import an optional package, or stop with one line on how to get it."""
    try:
        return import_module(module)
    except ModuleNotFoundError:
        sys.exit(f"This example needs {package}. Get it with: pip install {package}")


# The model. Its layers and settings have the terse names that they have in the published files.


class KeyValueCache:
    """The keys and values of the tokens read so far. No token looks ahead, so new ones never change them."""

    def __init__(self):
        self.length = 0
        self.layers = {}

    def extend(self, layer, key, value):
        """Add the new tokens' keys and values in one layer, and return those of all tokens."""
        if layer in self.layers:
            key, value = (torch.cat(pair, dim=2) for pair in zip(self.layers[layer], (key, value)))
        self.layers[layer] = key, value
        return key, value


class Attention(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        self.heads = heads
        self.c_attn = nn.Linear(width, 3 * width)  # queries, keys and values
        self.c_proj = nn.Linear(width, width)

    def forward(self, x, visible, cache):
        batch, length, width = x.shape
        projected = self.c_attn(x).view(batch, length, 3, self.heads, width // self.heads)
        query, key, value = projected.permute(2, 0, 3, 1, 4).unbind()  # each (batch, head, position, feature)
        if cache is not None:
            key, value = cache.extend(self, key, value)
        gathered = F.scaled_dot_product_attention(query, key, value, attn_mask=visible)
        return self.c_proj(gathered.transpose(1, 2).reshape(batch, length, width))


class MLP(nn.Module):
    def __init__(self, width, hidden):
        super().__init__()
        self.c_fc = nn.Linear(width, hidden)
        self.c_proj = nn.Linear(hidden, width)

    def forward(self, x):
        return self.c_proj(F.gelu(self.c_fc(x), approximate="tanh"))


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        width, eps = config["n_embd"], config["layer_norm_epsilon"]
        self.ln_1 = nn.LayerNorm(width, eps)
        self.attn = Attention(width, config["n_head"])
        self.ln_2 = nn.LayerNorm(width, eps)
        self.mlp = MLP(width, config.get("n_inner") or 4 * width)

    def forward(self, x, visible, cache):
        x = x + self.attn(self.ln_1(x), visible, cache)
        return x + self.mlp(self.ln_2(x))


class GPT2(nn.Module):
    """Takes (batch, length) token numbers, and scores every token as the next at each position."""

    def __init__(self, config):
        super().__init__()
        self.end_of_text = config.get("eos_token_id")
        self.wte = nn.Embedding(config["vocab_size"], config["n_embd"])  # of tokens
        self.wpe = nn.Embedding(config["n_positions"], config["n_embd"])  # of positions
        self.h = nn.ModuleList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])
        self.register_parameter("soft_prompt", None)  # see add_soft_prompt

    def forward(self, ids, cache=None):
        """With a cache, `ids` are only the tokens that it has not seen."""
        x = self.wte(ids)
        start = 0 if cache is None else cache.length
        if self.soft_prompt is not None and start == 0:
            x = torch.cat([self.soft_prompt.expand(len(x), -1, -1), x], dim=1)
        end = start + x.shape[1]
        if end > self.wpe.num_embeddings:
            raise ValueError(f"The model reads at most {self.wpe.num_embeddings} tokens, not {end}")
        x = x + self.wpe.weight[start:end]
        # Not is_causal=True, which would take the first query to be at position 0, and hide the cache.
        visible = torch.ones(end - start, end, dtype=torch.bool, device=ids.device).tril(start)
        for block in self.h:
            x = block(x, visible, cache)
        if cache is not None:
            cache.length = end
        return F.linear(self.ln_f(x[:, -ids.shape[1] :]), self.wte.weight)  # the embedding is the head too


def find_files(name):
    """The paths of a model's FILES, in a folder or else from the Hugging Face Hub."""
    if not Path(name).is_dir():
        hub = require("huggingface_hub", "huggingface_hub")
        return [Path(hub.hf_hub_download(name, file)) for file in FILES]
    if missing := [file for file in FILES if not Path(name, file).is_file()]:
        raise FileNotFoundError(f"the folder has no {' or '.join(missing)}")
    return [Path(name, file) for file in FILES]


def parse(path, reader):
    try:
        return reader(str(path))
    except Exception as error:  # the readers share no narrower type, and do not name the file
        raise ValueError(f"its {path.name} is damaged or incomplete ({error})") from error


def load_pretrained(name):
    """The frozen model and its tokenizer."""
    safetensors, tokenizers = require("safetensors.numpy", "safetensors"), require("tokenizers", "tokenizers")
    config_file, tokenizer_file, weights_file = find_files(name)
    config = parse(config_file, lambda path: json.loads(Path(path).read_bytes()))
    for setting, supported in ARCHITECTURE.items():
        if config.get(setting, supported) != supported:
            raise ValueError(f"its {setting} is {config[setting]!r}, and this script has only {supported!r}")

    weights = {}
    for key, array in parse(weights_file, safetensors.load_file).items():
        if key.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
            continue  # some files also hold the causal mask, or the embedding a second time
        tensor = torch.from_numpy(array.astype("float32", copy=False))
        # The files hold a linear layer's weight as (in, out), the transpose of nn.Linear's.
        weights[key.removeprefix("transformer.")] = tensor.t() if ".c_" in key else tensor
    model = GPT2(config)
    model.load_state_dict(weights)
    return model.requires_grad_(False), parse(tokenizer_file, tokenizers.Tokenizer.from_file)


@torch.no_grad()
def generate(model, ids, length, temperature=0.0, use_cache=True):
    """A list of token numbers, continued by up to `length` more. Temperature 0 always takes the likeliest."""
    ids, device = list(ids), model.wte.weight.device
    cache = KeyValueCache() if use_cache else None
    unread = ids
    for _ in range(length):
        scores = model(torch.tensor([unread], device=device), cache)[0, -1]
        if temperature == 0:
            ids.append(scores.argmax().item())
        else:
            scores, tokens = scores.topk(min(40, len(scores)))  # the thousands of others would add up
            ids.append(tokens[torch.multinomial(F.softmax(scores / temperature, dim=0), 1)].item())
        if ids[-1] == model.end_of_text:
            break
        unread = ids[-1:] if use_cache else ids
    return ids


# Two ways to adapt a frozen model


class LoRA(nn.Module):
    """A frozen linear layer, plus the product of two thin matrices that are trained."""

    def __init__(self, frozen, rank):
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)
        nn.init.zeros_(self.up.weight)  # so training starts from exactly the pretrained model

    def forward(self, x):
        return self.frozen(x) + self.up(self.down(x))


def add_lora(model, rank):
    for parent in list(model.h.modules()):
        for name, layer in list(parent.named_children()):
            if isinstance(layer, nn.Linear):
                setattr(parent, name, LoRA(layer, rank).to(layer.weight.device))


def add_soft_prompt(model, ids):
    """Put trained vectors before every input. They start as the embeddings of the tokens `ids`."""
    model.soft_prompt = nn.Parameter(model.wte(ids.to(model.wte.weight.device)))


def adapter(model):
    """The parameters that are trained, which are all that needs saving."""
    return {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}


# Training


def load_tokens(path, encoding, tokenizer):
    """The token numbers to train on, and those of one passage in ten, which are held out."""
    if path is None:
        text = "\n".join(import_module("pydoc_data.topics").topics.values())
    else:
        with open(path, encoding=encoding) as file:
            text = file.read(MOST_CHARACTERS).removeprefix("\N{BYTE ORDER MARK}")
            if file.read(1):
                print(f"Using the first {MOST_CHARACTERS:,} characters of {path}")
    if "\0" in text:
        raise UnicodeError("it holds zero bytes")
    if not text:
        raise ValueError("it is empty")
    text = unicodedata.normalize("NFC", text)  # some programs save an accented letter as two characters
    training, held_out = [], []
    for passage in re.findall(r".{1,1000}?\n\n|.{1,1000}", text, re.DOTALL):
        # Its words decide, so a repeated passage (Python's reference has many) is never on both sides.
        is_held_out = zlib.crc32("".join(passage.split()).encode()) % 10 == 1
        (held_out if is_held_out else training).append(passage)
    return [torch.tensor(tokenizer.encode("".join(part)).ids) for part in (training, held_out)]


def next_token_loss(model, windows):
    windows = windows.to(model.wte.weight.device)
    return F.cross_entropy(model(windows[:, :-1]).flatten(0, 1), windows[:, 1:].flatten())


@torch.no_grad()
def evaluate(model, windows):
    """The mean loss, in nats per token."""
    return sum(next_token_loss(model, batch) * len(batch) for batch in windows.split(4)).item() / len(windows)


def train(model, windows, steps, batch_size, lr):
    """Fit the adapter, and return the loss of every step."""
    parameters = list(adapter(model).values())
    optimizer = torch.optim.AdamW(parameters, lr=lr, weight_decay=0.0)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    losses = []
    progress = require("tqdm", "tqdm").trange(steps, desc="Training", unit="step")
    for _ in progress:
        loss = next_token_loss(model, windows[torch.randint(len(windows), (batch_size,))])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, max_norm=1.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        progress.set_postfix(loss=f"{losses[-1]:.3f}", refresh=False)
    return losses


# The command


def parse_arguments(arguments=None):
    parser = argparse.ArgumentParser(
        description="Teach a pretrained GPT-2 the style of a text file.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("text", nargs="?", type=Path, help="a text file; if none, Python's language reference")
    add("--encoding", default="utf-8", help="of the text file")
    add("--model", default="distilbert/distilgpt2", help="a GPT-2 on the Hugging Face Hub, or a folder")
    add("--method", choices=LEARNING_RATES, default="lora", help="LoRA or prompt tuning")
    add("--device", default="cpu", help="cpu or cuda")
    add("--seed", type=int, default=0, help="of the adapter, batches and samples")
    add("--quick", action="store_true", help="a few small steps, to see that everything works")
    add("--out", type=Path, default="out/gpt2_finetune", help="the folder for the adapter and the samples")
    add(
        "--adapter", type=Path, metavar="FILE", help="start from a saved adapter; with --steps 0, just use it"
    )
    add("--steps", type=int, default=60, help="updates of the adapter")
    add("--batch-size", type=int, default=4, help="windows of text in a batch")
    add("--context", type=int, default=64, help="tokens in a window")
    add("--held-out", type=int, default=48, metavar="WINDOWS", help="the most to measure the loss on")
    add("--lr", type=float, help=f"the first learning rate; if none, {LEARNING_RATES}")
    add("--rank", type=int, default=8, help="of LoRA's corrections")
    add("--soft-tokens", type=int, default=16, help="vectors in the tuned prompt")
    add("--prompt", default='The "while" statement', help="how the samples start")
    add("--length", type=int, default=80, help="tokens to generate")
    add("--temperature", type=float, default=0.8, help="of the samples; 0 always takes the likeliest token")
    if parser.parse_args(arguments).quick:
        parser.set_defaults(steps=3, batch_size=1, context=16, held_out=2, soft_tokens=4, length=5)
    args = parser.parse_args(arguments)
    args.lr = LEARNING_RATES[args.method] if args.lr is None else args.lr

    # Whatever can go wrong should do so now, not after the training.
    for name in ("batch_size", "context", "held_out", "rank", "soft_tokens", "length"):
        if getattr(args, name) < 1:
            parser.error(f"--{name.replace('_', '-')} must be at least 1")
    for name in ("steps", "lr", "temperature"):
        if not 0 <= getattr(args, name) < math.inf:
            parser.error(f"--{name} must be a number from 0 up")
    if not args.prompt:
        parser.error("--prompt must not be empty")
    if args.adapter and not args.adapter.is_file():
        parser.error(f"--adapter {args.adapter}: there is no such file")
    try:
        torch.empty(0, device=args.device)
    except (RuntimeError, AssertionError) as error:
        parser.error(f"--device {args.device}: {error}")
    try:
        args.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out {args.out}: {error.strerror}")
    return args


def load_or_exit(args):
    """The model, its tokenizer, and the training and held-out tokens; or one line on what is wrong."""
    try:
        model, tokenizer = load_pretrained(args.model)
    except KeyError as error:
        sys.exit(f"Cannot load {args.model}: its config.json has no {error}")
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(
            f"Cannot load {args.model}: {str(error).splitlines()[0].rstrip('.')}. --model takes a GPT-2 "
            f"on the Hugging Face Hub, which needs a connection once, or a folder with {', '.join(FILES)}"
        )
    source = args.text or "the default text"
    try:
        training, held_out = load_tokens(args.text, args.encoding, tokenizer)
    except UnicodeError:
        sys.exit(
            f"Cannot use {source}: it is binary, or text in another encoding than {args.encoding}. "
            "If it is text, name its encoding, such as --encoding utf-16 or --encoding cp1252"
        )
    except (OSError, LookupError, ValueError) as error:
        sys.exit(f"Cannot use {source}: {getattr(error, 'strerror', error)}")

    longest = max(args.context, len(tokenizer.encode(args.prompt).ids) + args.length)
    longest += args.soft_tokens if args.method == "prompt" else 0
    if longest > model.wpe.num_embeddings:
        sys.exit(
            f"The model reads at most {model.wpe.num_embeddings} tokens, not {longest}. "
            "Shorten --context, --prompt, --length or --soft-tokens"
        )
    if min(len(training), len(held_out)) <= args.context:
        sys.exit(
            f"Cannot use {source}: it is too short or repeats itself: {len(training)} tokens to train on "
            f"and {len(held_out)} held out, and each needs over {args.context}. "
            "Give a longer text or a smaller --context"
        )
    return model.to(args.device), tokenizer, training, held_out


def restore_adapter(model, path):
    try:
        saved = torch.load(path, map_location="cpu")
        shapes = {name: tensor.shape for name, tensor in saved.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        sys.exit(f"--adapter {path} is damaged, or is not an adapter that this script saved")
    if shapes != {name: parameter.shape for name, parameter in adapter(model).items()}:
        sys.exit(f"--adapter {path} was saved with another --model, --method, --rank or --soft-tokens")
    model.load_state_dict(saved, strict=False)


def main(arguments=None):
    args = parse_arguments(arguments)
    model, tokenizer, training, held_out = load_or_exit(args)
    held_out = held_out.unfold(0, args.context + 1, args.context)
    held_out = held_out[:: max(1, len(held_out) // args.held_out)][: args.held_out]  # from all over the text

    def report(title):
        ids = generate(model, tokenizer.encode(args.prompt).ids, args.length, args.temperature)
        section = f"--- {title} ---\n{tokenizer.decode(ids)}\n"
        print(section, flush=True)
        return section

    torch.manual_seed(args.seed)
    first_sample, before = report("Pretrained"), evaluate(model, held_out)
    torch.manual_seed(args.seed)  # again, so that the batches do not depend on the sample or the device
    if args.method == "lora":
        add_lora(model, args.rank)
    else:
        add_soft_prompt(model, training[torch.randint(len(training), (args.soft_tokens,))])
    if args.adapter:
        restore_adapter(model, args.adapter)
    trained, size = (sum(p.numel() for p in part) for part in (adapter(model).values(), model.parameters()))
    print(f"Held-out loss {before:.3f}. Training {trained:,} of {size:,} parameters.", flush=True)

    if args.steps:
        train(model, training.unfold(0, args.context + 1, 1), args.steps, args.batch_size, args.lr)
    after = evaluate(model, held_out)
    if not math.isfinite(after):
        sys.exit("The training diverged. Try a lower --lr.")
    torch.save({name: p.detach().cpu() for name, p in adapter(model).items()}, args.out / f"{args.method}.pt")
    samples = f"{first_sample}\n{report('Fine-tuned')}"
    (args.out / f"{args.method}.txt").write_text(samples, encoding="utf-8")
    print(f"Saved the adapter, {args.method}.pt, and the samples, {args.method}.txt, in {args.out}")
    change = f"{abs(1 - after / before):.1%} {'lower' if after < before else 'higher'}"
    print(f"Held-out loss: {before:.3f} before, {after:.3f} after, {change}")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the text's characters
    main()
