"""A training run as data (loss, optimizer, scheduler, clipping, accumulation), and the loop that plays it."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st
from model_strategies import OUTPUTS, build, one_of, some

from minitorch.testing.cases import Make

STEPS = 4


@dataclass(frozen=True)
class Recipe:
    loss: Make
    optimizer: Make
    scheduler: Make | None
    clipping: Make | None
    accumulation: int
    set_to_none: bool
    batch: int
    dtype: str
    seed: int


_losses = one_of(
    Make("nn.CrossEntropyLoss"),
    Make("nn.CrossEntropyLoss", label_smoothing=0.1),
    Make("nn.NLLLoss"),
    Make("nn.MSELoss"),
    Make("nn.L1Loss"),
    Make("nn.SmoothL1Loss"),
    Make("nn.HuberLoss", delta=0.5),
    Make("nn.BCEWithLogitsLoss"),
    Make("nn.KLDivLoss", reduction="batchmean"),
)

_schedulers = one_of(
    None,
    Make("optim.lr_scheduler.StepLR", 2, 0.5),
    Make("optim.lr_scheduler.MultiStepLR", [1, 3]),
    Make("optim.lr_scheduler.ExponentialLR", 0.8),
    Make("optim.lr_scheduler.LinearLR", total_iters=3),
    Make("optim.lr_scheduler.CosineAnnealingLR", STEPS),
    Make("optim.lr_scheduler.CosineAnnealingWarmRestarts", 2),
    Make("optim.lr_scheduler.OneCycleLR", 0.05, total_steps=10, cycle_momentum=False),
    Make("optim.lr_scheduler.ReduceLROnPlateau", patience=0),
)

_clippings = one_of(
    None,
    Make("nn.utils.clip_grad_norm_", 0.5),
    Make("nn.utils.clip_grad_norm_", 0.1, norm_type=float("inf")),
    Make("nn.utils.clip_grad_value_", 0.05),
)


@st.composite
def _optimizers(draw):
    # Some gradients are zero but for rounding (a bias before a norm). Adaptive methods divide that noise by
    # eps at each step, so eps must be large, or not even two builds of torch would agree.
    eps = {"eps": 1e-3}
    name, options = draw(
        st.one_of(
            st.tuples(st.just("SGD"), one_of({}, {"momentum": 0.9}, {"momentum": 0.9, "nesterov": True})),
            st.tuples(one_of("Adam", "AdamW"), some(amsgrad=True, betas=(0.8, 0.9))),
            st.tuples(st.just("RMSprop"), some(momentum=0.5, centered=True)),
            st.tuples(one_of("Adagrad", "Adadelta"), st.just({})),
        )
    )
    options = options | draw(some(weight_decay=0.1)) | ({} if name == "SGD" else eps)
    return Make(f"optim.{name}", lr=draw(one_of(0.01, 0.03)), **options)


@st.composite
def recipes(draw):
    return Recipe(
        loss=draw(_losses),
        optimizer=draw(_optimizers()),
        scheduler=draw(_schedulers),
        clipping=draw(_clippings),
        accumulation=draw(st.integers(1, 2)),
        set_to_none=draw(st.booleans()),
        batch=draw(st.integers(4, 6)),
        dtype=draw(one_of("float64", "float32")),
        seed=draw(st.integers(0, 2**16)),
    )


def _targets(loss, random, batch):
    if loss.path in ("nn.CrossEntropyLoss", "nn.NLLLoss"):
        return random.integers(OUTPUTS, size=batch)
    return random.dirichlet(np.ones(OUTPUTS), batch).astype("f")


def train(library, device, model, recipe, wrap=lambda module: module, dtype=None):
    """Train from the recipe's seed, and return every number along the way, by name.

    `wrap` may replace the module that is called, as `compile` does. `dtype` repeats the run in another
    precision, from the same initial weights.
    """
    dtype, random, seen = getattr(library, dtype or recipe.dtype), np.random.default_rng(recipe.seed), {}

    def tensor(array):
        return library.tensor(array, dtype=dtype if array.dtype.kind == "f" else None, device=device)

    def note(name, value):
        if isinstance(value, dict | list | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                note(f"{name}/{key}", item)
        elif value is not None:
            seen[name] = np.array(value.detach().cpu().numpy() if library.is_tensor(value) else value)

    library.manual_seed(recipe.seed)
    module = model.build(library, recipe.dtype).to(device, dtype)
    forward, criterion = wrap(module), build(library, recipe.loss)
    optimizer = build(library, recipe.optimizer, module.parameters())
    scheduler = recipe.scheduler and build(library, recipe.scheduler, optimizer)
    note("initial state", dict(module.state_dict()))
    for step in range(STEPS):
        optimizer.zero_grad(set_to_none=recipe.set_to_none)
        for part in range(recipe.accumulation):
            output = forward(tensor(model.inputs(random, recipe.batch)))
            if recipe.loss.path in ("nn.NLLLoss", "nn.KLDivLoss"):
                output = output.log_softmax(1)
            loss = (
                criterion(output, tensor(_targets(recipe.loss, random, recipe.batch))) / recipe.accumulation
            )
            loss.backward()
            note(f"step {step}/loss/{part}", loss)
        note(f"step {step}/gradient", {name: p.grad for name, p in module.named_parameters()})
        if recipe.clipping:
            note(f"step {step}/gradient norm", build(library, recipe.clipping, module.parameters()))
        optimizer.step()
        if scheduler:
            scheduler.step(*[loss.item()] if "Plateau" in recipe.scheduler.path else [])
        note(f"step {step}/parameters and buffers", dict(module.state_dict()))
        note(f"step {step}/optimizer state", dict(sorted(optimizer.state_dict()["state"].items())))
        note(f"step {step}/learning rate", optimizer.param_groups[0]["lr"])
    module.eval()
    with library.no_grad():
        note("output in evaluation", forward(tensor(model.inputs(random, recipe.batch))))
    return seen
