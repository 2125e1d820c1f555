"""What the optimizers' records do not cover: checkpoints that cross libraries, subclasses, hooks, errors."""

import copy
import pickle

import numpy as np
import pytest
import torch

import minitorch

START = [[1.0, -2.0, 0.5], [0.3, 0.0, -1.5]]
OPTIONS = {
    "SGD": {"momentum": 0.9},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {},
    "Adadelta": {},
    "LBFGS": {"max_iter": 2, "line_search_fn": "strong_wolfe"},
}


def parameter(lib, device, values=START, dtype="float64"):
    return lib.tensor(values, dtype=getattr(lib, dtype), device=device, requires_grad=True)


def train(optimizer, steps):
    (param,) = optimizer.param_groups[0]["params"]

    def closure():
        optimizer.zero_grad()
        loss = (param**4 + param).sum()
        loss.backward()
        return loss

    for _ in range(steps):
        optimizer.step(closure)
    return param.tolist()


def carried_to(lib, value):
    """A state dict as `lib` would read it from a file."""
    if isinstance(value, torch.Tensor | minitorch.Tensor):
        return lib.tensor(value.cpu().numpy())
    if isinstance(value, dict):
        return {key: carried_to(lib, item) for key, item in value.items()}
    return [carried_to(lib, item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("writer, reader", [(torch, minitorch), (minitorch, torch)], ids=["read", "write"])
def test_a_run_resumes_in_the_other_library(name, writer, reader, device, oracle_device):
    where = {minitorch: device, torch: oracle_device}
    first = getattr(writer.optim, name)([parameter(writer, where[writer])], lr=0.05, **OPTIONS[name])
    second = getattr(reader.optim, name)([parameter(reader, where[reader], train(first, 3))], lr=9.0)
    second.load_state_dict(carried_to(reader, first.state_dict()))
    np.testing.assert_allclose(train(second, 5), train(first, 5), rtol=1e-6)


@pytest.mark.parametrize("name", OPTIONS)
def test_repr_is_torchs(name, device):
    ours, theirs = (
        getattr(lib.optim, name)([("w", parameter(lib, where))])
        for lib, where in [(minitorch, device), (torch, "cpu")]
    )
    assert repr(ours) == repr(theirs)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_adam_in_half_precision(dtype, device):
    ours, theirs = (
        train(lib.optim.Adam([parameter(lib, where, dtype=dtype)], lr=0.1, eps=1e-3), 3)
        for lib, where in [(minitorch, device), (torch, "cpu")]
    )
    np.testing.assert_allclose(ours, theirs, atol=2 * torch.finfo(getattr(torch, dtype)).eps)


@pytest.mark.parametrize(
    "start, lr", [([-1.2, 1.0, 0.5], 1.0), ([2.0, -1.0, 0.0], 0.001), ([0.0, 3.0, 1.0], 50.0)]
)
def test_lbfgs_visits_torchs_points_on_rosenbrocks_valley(start, lr, device, oracle_device):
    def losses(lib, where):
        x, seen = parameter(lib, where, start), []
        optimizer = lib.optim.LBFGS([x], lr, max_iter=6, max_eval=30, line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            loss.backward()
            seen.append(loss.item())
            return loss

        optimizer.step(closure)
        return seen

    np.testing.assert_allclose(losses(minitorch, device), losses(torch, oracle_device), rtol=1e-6)


def test_a_checkpoint_from_an_old_torch_loads(device):
    optimizer = minitorch.optim.AdamW([parameter(minitorch, device)], lr=0.1)
    values = train(optimizer, 2)
    old = copy.deepcopy(optimizer.state_dict())
    old["state"][0]["step"] = 2
    for newer in "maximize", "foreach", "fused", "decoupled_weight_decay":
        del old["param_groups"][0][newer]
    resumed = minitorch.optim.AdamW([parameter(minitorch, device, values)])
    resumed.load_state_dict(old)
    assert train(resumed, 2) == train(optimizer, 2)


def test_loaded_state_follows_its_parameter(device):
    source = minitorch.optim.Adam([parameter(minitorch, "cpu")])
    train(source, 1)
    param = parameter(minitorch, device, dtype="float16")
    target = minitorch.optim.Adam([param])
    target.load_state_dict(source.state_dict())
    state = target.state[param]
    assert (state["exp_avg"].dtype, state["exp_avg"].device) == (param.dtype, param.device)
    assert (state["step"].dtype, state["step"].device.type) == (minitorch.float32, "cpu")


@pytest.mark.parametrize("groups", [[], [{"params": [0, 1]}]])
def test_a_mismatched_state_dict_is_refused_and_changes_nothing(groups, device):
    optimizer = minitorch.optim.Adam([parameter(minitorch, device)])
    train(optimizer, 1)
    before = repr(optimizer.state_dict())
    with pytest.raises(ValueError, match="parameter group"):
        optimizer.load_state_dict({"state": {}, "param_groups": groups})
    assert repr(optimizer.state_dict()) == before


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_copy_carries_on_alone(duplicate, device):
    optimizer = minitorch.optim.Adam([parameter(minitorch, device)], lr=0.1)
    train(optimizer, 2)
    assert train(duplicate(optimizer), 2) == train(optimizer, 2)


def test_a_subclass_with_hooks_behaves_as_in_torch(device, oracle_device):
    def run(lib, where):
        class SignDescent(lib.optim.Optimizer):
            def __init__(self, params):
                super().__init__(params, {"lr": 0.125})

            def step(self, closure=None, scale=1):
                closure()
                for group in self.param_groups:
                    for p in group["params"]:
                        self.state[p]["signs"] = [p.grad.sign()]
                        p.data.add_(p.grad.sign(), alpha=-scale * group["lr"])

        optimizer, log = SignDescent([parameter(lib, where)]), []
        doubling = optimizer.register_step_pre_hook(lambda opt, args, kwargs: (args, {"scale": 2}))
        optimizer.register_step_post_hook(lambda opt, args, kwargs: log.append((len(args), kwargs)))
        optimizer.register_state_dict_pre_hook(lambda opt: log.append("second"))
        optimizer.register_state_dict_pre_hook(lambda opt: log.append("first"), prepend=True)
        optimizer.register_state_dict_post_hook(lambda opt, saved: saved | {"note": 7})
        optimizer.register_load_state_dict_pre_hook(lambda opt, saved: log.append(saved["note"]))
        optimizer.register_load_state_dict_post_hook(lambda opt: log.append("loaded"))
        train(optimizer, 1)
        doubling.remove()
        optimizer.load_state_dict(optimizer.state_dict())
        return log, train(optimizer, 1), optimizer.state_dict()["state"][0]["signs"][0].tolist()

    assert run(minitorch, device) == run(torch, oracle_device)


def test_hooks_run_once_when_a_subclass_calls_its_parent(device):
    class Logged(minitorch.optim.SGD):
        def step(self, closure=None):
            return super().step(closure)

    optimizer, calls = Logged([parameter(minitorch, device)]), []
    optimizer.register_step_post_hook(lambda *arguments: calls.append(arguments))
    train(optimizer, 1)
    assert len(calls) == 1


def test_adagrad_starts_a_group_that_is_added_later(device):
    early, late = parameter(minitorch, device), parameter(minitorch, device)
    optimizer = minitorch.optim.Adagrad([early], initial_accumulator_value=2.0)
    optimizer.add_param_group({"params": late})
    (early * early + late * late).sum().backward()
    optimizer.step()
    assert late.tolist() == early.tolist() != START


@pytest.mark.parametrize(
    "words, make",
    [
        ("iterable", lambda optim, p: optim.SGD(p)),
        ("empty parameter list", lambda optim, p: optim.SGD([])),
        ("Tensors", lambda optim, p: optim.SGD([1.0])),
        ("non-leaf", lambda optim, p: optim.SGD([p * 2])),
        ("ordered collection", lambda optim, p: optim.SGD([{"params": {p}}])),
        ("must be a dict", lambda optim, p: optim.SGD([{"params": p}, p])),
        ("more than one parameter group", lambda optim, p: optim.SGD([{"params": p}, {"params": p}])),
        ("names", lambda optim, p: optim.SGD([("p", p), p.detach()])),
        ("Nesterov", lambda optim, p: optim.SGD([p], nesterov=True)),
        ("momentum", lambda optim, p: optim.SGD([p], momentum=-1)),
        ("1-element", lambda optim, p: optim.Adam([p], lr=p)),
        ("beta parameter at index 1", lambda optim, p: optim.Adam([p], betas=(0.9, 1.0))),
        ("epsilon", lambda optim, p: optim.RMSprop([p], eps=-1)),
        ("rho", lambda optim, p: optim.Adadelta([p], rho=2)),
        ("parameter groups", lambda optim, p: optim.LBFGS([{"params": p}, {"params": p.detach()}])),
    ],
)
def test_errors_are_torchs(words, make, device):
    with pytest.raises((TypeError, ValueError), match=words) as expected:
        make(torch.optim, parameter(torch, "cpu"))
    with pytest.raises(expected.type, match=words):
        make(minitorch.optim, parameter(minitorch, device))


def test_differentiable_is_refused(device):
    with pytest.raises(NotImplementedError, match="differentiable"):
        minitorch.optim.SGD([parameter(minitorch, device)], differentiable=True)


@pytest.mark.parametrize(
    "average, use_buffers",
    [
        (None, False),
        (None, True),
        ("swa_avg_fn", True),
        ("ema_avg_fn", True),
        ("swa_multi_avg_fn", False),
        ("ema_multi_avg_fn", True),
    ],
)
def test_averaged_model(average, use_buffers, device, oracle_device):
    def run(lib, where):
        lib.manual_seed(0)
        swa, options = lib.optim.swa_utils, {}
        if average:
            options[average[4:]] = getattr(swa, f"get_{average}")(*([0.75] if "ema" in average else []))
        model = lib.nn.Sequential(lib.nn.Linear(3, 2), lib.nn.BatchNorm1d(2)).to(where)
        batches = [lib.randn(4, 3).to(where) for _ in range(3)]
        averaged = swa.AveragedModel(model, use_buffers=use_buffers, **options)
        for batch in batches:
            model(batch).pow(3).sum().backward()
            lib.optim.SGD(model.parameters(), lr=0.1).step()
            averaged.update_parameters(model)
        before = averaged.eval()(batches[0]).tolist()
        swa.update_bn([(batch, "label") for batch in batches], averaged)
        return (
            [before, averaged(batches[0]).tolist()],
            list(averaged.state_dict()),
            averaged.n_averaged.item(),
        )

    (ours, *our_state), (theirs, *their_state) = run(minitorch, device), run(torch, oracle_device)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)
    assert our_state == their_state
