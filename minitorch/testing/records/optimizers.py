"""Records of the optimizers and learning-rate schedulers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from minitorch.testing.cases import OPTIMIZER, Call, Make, call
from minitorch.testing.draw import Draw
from minitorch.testing.records import Op, Optimizer, Record, Sample, Scheduler

SCHEDULERS = "optim.lr_scheduler."
BETAS = (0.8, 0.9)  # short memories, so that a few steps show their effect


def _optimizer(name: str, **options: Any) -> Optimizer:
    def sample(d: Draw) -> Call:
        lr = -1.0 if d.rarely() else d.choice(0.1, 0.01)
        return call(lr=lr, **d.some(weight_decay=0.1, maximize=True, **options))

    return Optimizer(f"optim.{name}", sample)


def _lbfgs(d: Draw) -> Call:
    options = d.some(history_size=2, line_search_fn="strong_wolfe")
    return call(d.tensor((2, 3), low=-2, high=2, grad=False), d.choice(0.1, 1.0), d.integer(1, 3), **options)


def _run_lbfgs(library: Any, start: Any, *args: Any, **kwargs: Any) -> Any:
    """Three steps. The scalars of torch's state are tensors or numbers by chance, so they become floats."""
    weights = [row.clone().requires_grad_() for row in start]
    optimizer = library.optim.LBFGS(weights, *args, **kwargs)

    def closure() -> Any:
        optimizer.zero_grad()
        loss = (
            (weights[0] - 0.3) ** 2 + (0.7 * weights[0] + weights[1]) ** 2 / 2 + weights[1] ** 4 / 9
        ).sum()
        loss.backward()
        return loss.detach()

    losses = [optimizer.step(closure) for _ in range(3)]
    state = optimizer.state[weights[0]]
    scalars = [float(state[name]) for name in ("n_iter", "func_evals", "t", "H_diag", "prev_loss")]
    return losses, weights, sorted(state), scalars, state["old_dirs"], state["old_stps"]


def _scheduler(name: str, sample: Sample, metric: bool = False) -> Scheduler:
    return Scheduler(SCHEDULERS + name, sample, metric=metric)


def _function_of_epoch(d: Draw) -> Callable[[int], float]:
    rate = d.number(0.1, 1.0)
    return lambda epoch: 1 / (1 + rate * epoch)


def _cyclic(d: Draw) -> Call:
    mode = d.choice("triangular", "triangular2", "exp_range")
    options = d.some(step_size_down=3, gamma=0.9, cycle_momentum=False, scale_fn=_function_of_epoch(d))
    return call(0.01, d.choice(0.5, [0.5, 0.2]), d.integer(1, 4), mode=mode, **options)


def _one_cycle(d: Draw) -> Call:
    length = d.choice({"total_steps": 20}, {"epochs": 3, "steps_per_epoch": 5})
    options = d.some(
        pct_start=0.25, anneal_strategy="linear", cycle_momentum=False, three_phase=True, div_factor=10.0
    )
    return call(d.choice(0.5, [0.5, 0.2]), **length, **options)


def _plateau(d: Draw) -> Call:
    options = d.some(threshold=0.1, threshold_mode="abs", cooldown=2, min_lr=0.02, eps=0.01)
    return call(d.choice("min", "max"), 0.5, d.integer(0, 2), **options)


def _parts(d: Draw, count: int) -> list[Make]:
    """Schedulers to combine."""
    kinds = (
        ("LinearLR", 0.1),
        ("ExponentialLR", 0.8),
        ("CosineAnnealingLR", 6),
        ("StepLR", 2),
        ("ConstantLR", 0.5),
    )
    chosen = [d.choice(*kinds) for _ in range(count)]
    return [Make(SCHEDULERS + name, OPTIMIZER, argument) for name, argument in chosen]


def _sequential(d: Draw) -> Call:
    milestones = [d.integer(1, 4), d.integer(5, 9)][: d.integer(1, 2)]
    return call(_parts(d, len(milestones) + 1), milestones)


RECORDS: list[Record] = [
    _optimizer("SGD", momentum=0.9, dampening=0.5),
    Optimizer(
        "optim.SGD", lambda d: call(0.1, 0.9, nesterov=True, **d.some(weight_decay=0.1, maximize=True))
    ),
    _optimizer("Adam", betas=BETAS, eps=1e-3, amsgrad=True, decoupled_weight_decay=True),
    _optimizer("AdamW", betas=BETAS, eps=1e-3, amsgrad=True),
    _optimizer("Adamax", betas=BETAS, eps=1e-3),
    _optimizer("NAdam", betas=BETAS, eps=1e-3, momentum_decay=0.5, decoupled_weight_decay=True),
    _optimizer("RAdam", betas=BETAS, eps=1e-3, decoupled_weight_decay=True),
    _optimizer("RMSprop", alpha=0.8, eps=1e-3, momentum=0.5, centered=True),
    _optimizer("Adagrad", lr_decay=0.5, initial_accumulator_value=0.1, eps=1e-3),
    _optimizer("Adadelta", rho=0.5, eps=1e-3),
    # In float32, rounding decides where the inner loop stops.
    Op("optim.LBFGS", _lbfgs, run=_run_lbfgs, dtypes=("float64",), specials=False, order=0),
    _scheduler("StepLR", lambda d: call(d.integer(1, 4), **d.some(gamma=0.5))),
    _scheduler("MultiStepLR", lambda d: call([d.integer(0, 9) for _ in range(3)], **d.some(gamma=0.5))),
    _scheduler("ExponentialLR", lambda d: call(d.number(0.5, 1.0))),
    _scheduler("ConstantLR", lambda d: call(**d.some(factor=0.5, total_iters=d.integer(0, 9)))),
    _scheduler(
        "LinearLR", lambda d: call(**d.some(start_factor=0.9, end_factor=0.0, total_iters=d.integer(1, 9)))
    ),
    _scheduler("PolynomialLR", lambda d: call(d.integer(1, 9), **d.some(power=2.5))),
    _scheduler("LambdaLR", lambda d: call(_function_of_epoch(d))),
    _scheduler("MultiplicativeLR", lambda d: call([_function_of_epoch(d), _function_of_epoch(d)])),
    _scheduler("CosineAnnealingLR", lambda d: call(d.integer(1, 14), **d.some(eta_min=0.001))),
    _scheduler(
        "CosineAnnealingWarmRestarts",
        lambda d: call(d.integer(1, 4), d.integer(1, 3), **d.some(eta_min=0.001)),
    ),
    _scheduler("CyclicLR", _cyclic),
    _scheduler("OneCycleLR", _one_cycle),
    _scheduler("ReduceLROnPlateau", _plateau, metric=True),
    _scheduler("SequentialLR", _sequential),
    _scheduler("ChainedScheduler", lambda d: call(_parts(d, d.integer(1, 3)), optimizer=OPTIMIZER)),
    Scheduler("optim.swa_utils.SWALR", lambda d: call(0.02, d.integer(0, 6), d.choice("cos", "linear"))),
]
