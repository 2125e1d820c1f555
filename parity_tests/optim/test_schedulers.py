"""What the schedulers' records do not cover: every digit of the rates, resuming, jumps and subclasses."""

import copy

import pytest
import torch

import minitorch

pytestmark = pytest.mark.filterwarnings("ignore:.*(scheduler.step|epoch parameter)")


class Halving:
    """A callable with state of its own."""

    def __init__(self):
        self.value = 2.0

    def __call__(self, epoch):
        self.value /= 2
        return self.value


SCHEDULES = {
    "step": lambda s, o, **k: s.StepLR(o, 2, 0.7, **k),
    "multi-step": lambda s, o, **k: s.MultiStepLR(o, [0, 4, 4, 7], 0.3, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.3, 6, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.1, 0.7, 7, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 9, 2.5, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 5, 0.01, **k),
    "lambda": lambda s, o, **k: s.LambdaLR(o, Halving(), **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda epoch: 0.9, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 2, 2, 0.01, **k),
    "cyclic": lambda s, o, **k: s.CyclicLR(o, 0.01, 0.3, 2, 3, "exp_range", 0.9, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, 0.7, 20, three_phase=True, **k),
}
COMBINED = {
    "warm-up": lambda s, o: s.SequentialLR(o, [s.LinearLR(o, 0.1), s.CosineAnnealingLR(o, 8)], [3]),
    "then restarts": lambda s, o: s.SequentialLR(o, [s.ConstantLR(o), SCHEDULES["restarts"](s, o)], [2]),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9)]),
}


def adam(lib, device, lr=0.1):
    params = [lib.ones(1, device=device if lib is minitorch else "cpu") for _ in range(2)]
    return lib.optim.Adam([{"params": params[0]}, {"params": params[1], "lr": 0.37}], lr)


def history(scheduler, steps):
    """The rates and momenta after each step. `steps` is a count, or each step's arguments."""
    seen = []
    for arguments in [()] * steps if isinstance(steps, int) else steps:
        scheduler.step(*arguments)
        groups = scheduler.optimizer.param_groups
        seen.append(
            ([float(lr) for lr in scheduler.get_last_lr()], [(float(g["lr"]), g["betas"]) for g in groups])
        )
    return seen


@pytest.mark.parametrize("name", SCHEDULES | COMBINED)
@pytest.mark.parametrize("writer, reader", [(torch, minitorch), (minitorch, torch)], ids=["read", "write"])
def test_a_schedule_resumes_in_the_other_library_to_the_last_digit(name, writer, reader, device):
    make = (SCHEDULES | COMBINED)[name]
    first, second = (make(lib.optim.lr_scheduler, adam(lib, device)) for lib in (writer, reader))
    history(first, 2)
    second.optimizer.load_state_dict(first.optimizer.state_dict())
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    assert history(second, 10) == history(first, 10)


@pytest.mark.parametrize("name", SCHEDULES)
def test_resuming_by_last_epoch_and_jumping(name, device):
    def run(lib):
        optimizer = adam(lib, device)
        history(SCHEDULES[name](lib.optim.lr_scheduler, optimizer), 3)
        resumed = SCHEDULES[name](lib.optim.lr_scheduler, optimizer, last_epoch=3)
        return history(resumed, [(), (), (9,), (), (2,), ()])

    assert run(minitorch) == run(torch)


def test_a_warm_up_of_no_epochs_is_skipped(device):
    s, optimizer = minitorch.optim.lr_scheduler, adam(minitorch, device)
    scheduler = s.SequentialLR(optimizer, [s.LinearLR(optimizer), s.ExponentialLR(optimizer, 0.5)], [0])
    assert scheduler.get_last_lr()[0] == 0.1
    scheduler.step()
    assert scheduler.get_last_lr()[0] == 0.05


@pytest.mark.parametrize("T_mult", [1, 2])
def test_warm_restarts_at_fractional_epochs(T_mult, device):
    epochs = [(batch / 4,) for batch in range(40)]
    ours, theirs = (
        history(lib.optim.lr_scheduler.CosineAnnealingWarmRestarts(adam(lib, device), 2, T_mult), epochs)
        for lib in (minitorch, torch)
    )
    assert ours == theirs


def test_a_subclass(device):
    def run(lib):
        class Noam(lib.optim.lr_scheduler._LRScheduler):
            def get_lr(self):
                assert self._get_lr_called_within_step
                step = self._step_count
                return [base * min(step**-0.5, step / 8) for base in self.base_lrs]

        scheduler = Noam(adam(lib, device))
        return history(scheduler, 8), scheduler.state_dict()["last_epoch"]

    assert run(minitorch) == run(torch)


def test_a_tensor_rate_is_changed_in_place(device):
    lr = minitorch.tensor(0.5)
    scheduler = minitorch.optim.lr_scheduler.ExponentialLR(adam(minitorch, device, lr), 0.5)
    earlier = scheduler.get_last_lr()[0]
    scheduler.step()
    assert (lr.item(), earlier.item(), scheduler.base_lrs[0].item()) == (0.25, 0.5, 0.5)


def test_plateau_takes_a_loss_tensor_and_groups_added_later(device):
    optimizer = adam(minitorch, device)
    scheduler = minitorch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    optimizer.add_param_group({"params": minitorch.ones(1, device=device), "lr": 1.0})
    loss = minitorch.ones((), device=device, requires_grad=True) * 2
    assert history(scheduler, [(loss,), (loss,)])[-1][0] == [0.05, 0.185, 0.5]


@pytest.mark.filterwarnings("error")
def test_only_stepping_before_the_optimizer_warns(device):
    early, late = (minitorch.optim.lr_scheduler.StepLR(adam(minitorch, device), 1) for _ in range(2))
    with pytest.warns(UserWarning, match="before `optimizer.step"):
        early.step()
    late.optimizer.step()
    late.step()


@pytest.mark.parametrize(
    "words, make",
    [
        ("not an Optimizer", lambda s, o: s.StepLR(o.param_groups, 1)),
        ("initial_lr", lambda s, o: s.StepLR(o, 1, last_epoch=3)),
        ("lr_lambda", lambda s, o: s.LambdaLR(o, [abs])),
        ("factor", lambda s, o: s.LinearLR(o, 0.0)),
        ("T_0", lambda s, o: s.CosineAnnealingWarmRestarts(o, 0)),
        ("total_steps", lambda s, o: s.OneCycleLR(o, 0.1)),
        ("Tried to step", lambda s, o: history(s.OneCycleLR(o, 0.1, 5), 6)),
        ("mode", lambda s, o: s.ReduceLROnPlateau(o, "best")),
        ("milestone", lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [1])),
        ("ReduceLROnPlateau", lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)])),
        ("same optimizer", lambda s, o: s.SequentialLR(copy.deepcopy(o), [s.StepLR(o, 1)], [])),
    ],
)
def test_errors_are_torchs(words, make, device):
    with pytest.raises((TypeError, ValueError, KeyError), match=words) as expected:
        make(torch.optim.lr_scheduler, adam(torch, device))
    with pytest.raises(expected.type, match=words):
        make(minitorch.optim.lr_scheduler, adam(minitorch, device))
