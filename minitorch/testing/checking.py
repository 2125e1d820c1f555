"""`check`: one call that tests a function or module of your own, for its values and its gradients."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import hypothesis
import numpy as np
from hypothesis import strategies as st

import minitorch
from minitorch.testing.adapters import TorchLike
from minitorch.testing.cases import FLOATS, Call, TensorSpec, map_leaves, span
from minitorch.testing.judging import Mismatch, compare, raised
from minitorch.testing.observing import Numbers, Observer, noise
from minitorch.testing.records import Op
from minitorch.testing.scripts import Preamble, failure_message, input_lines, source
from minitorch.testing.tolerances import DIFFERENCE_STEP, DIFFERENCE_TOLERANCE, close
from minitorch.testing.trials import Trial

__all__ = ["check"]

_PROBES = 16  # elements of each tensor that finite differences nudge


def check(
    function: Any,
    *arguments: Any,
    torch_version: Any = None,
    reference: Any = None,
    finite_differences: bool = True,
    order: int = 1,
    examples: int = 100,
) -> None:
    """Raise AssertionError, with the smallest input found, if `function` is wrong on some `arguments`.

    `function` is a function, an `nn.Module` or an `autograd.Function`; each argument is a Hypothesis strategy
    or a fixed value. Values and `order` derivatives are compared with those of `torch_version`, which gets
    torch's tensors, and of `reference`, which gets minitorch's. A module lends its state to both, and the
    gradients of its parameters count too. Gradients are also compared with finite differences; turn that off
    for a function whose gradient is not its slope on purpose, such as a straight-through estimator.
    """
    __tracebackhide__ = True
    if not callable(function) or order not in (0, 1, 2):
        raise ValueError(
            "check() takes a function, module or autograd.Function first, and an order of 0, 1 or 2"
        )
    rivals = {"torch_version": torch_version, "reference": reference}
    rivals = {name: rival for name, rival in rivals.items() if rival is not None}
    slopes = finite_differences and order > 0
    compared: list[bool] = []

    @hypothesis.settings(
        max_examples=examples,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(st.tuples(*(a if isinstance(a, st.SearchStrategy) else st.just(a) for a in arguments)))
    def agrees(values: tuple[Any, ...]) -> None:
        trial, ours = _trial_of(function, values, order)
        for rival, mismatch in _mismatches(trial, ours, rivals, slopes, compared):
            raise _Differs(rival, mismatch, ours.device)

    try:
        agrees()
    except _Differs as error:
        rival, mismatch, device = error.args
        options = {**rivals, "finite_differences": finite_differences, "order": order}
        script = _script(mismatch.trial, function, options, device)
        call = mismatch.trial.path + source(mismatch.trial.call, mismatch.trial.tensors)
        raise AssertionError(failure_message(mismatch, "yours", rival, call, script)) from None
    if not any(compared):
        raise ValueError(
            "check() had nothing to compare: either every input was refused, or there is no `torch_version`, "
            "no `reference`, and no float64 gradient for finite differences to test"
        )


class _Differs(Exception):
    """Carries a mismatch out through Hypothesis, which shrinks its input on the way."""


@dataclass(frozen=True, kw_only=True)
class _UsersTrial(Trial):
    function: Any
    state: dict[str, Any]  # a module's, as minitorch tensors

    def prepare(self, observer: Observer) -> Any:
        """Build the arguments, and return what to call on them."""
        observer.create(self.tensors, self.with_grad)
        if isinstance(self.function, type) and hasattr(self.function, "apply"):
            return self.function.apply
        if not hasattr(self.function, "state_dict"):
            return self.function
        adapter = observer.adapter
        module = copy.deepcopy(self.function).to(adapter.device).to(adapter.lookup(observer.dtype))
        dtype = getattr(minitorch, self.dtype)  # round first, so that the float64 judge gets the same weights
        state = {
            name: value.to(dtype).double() if value.is_floating_point() else value
            for name, value in self.state.items()
        }
        module.load_state_dict(
            {name: adapter.lookup("tensor")(value.cpu().numpy()) for name, value in state.items()}
        )
        observer.leaves |= {name: value for name, value in module.named_parameters() if value.requires_grad}
        return module

    def outputs(self, observer: Observer, function: Any) -> list[Any]:
        observer.adapter.seed(self.seed)
        return observer.note("the result", observer.invoke(function, self.call))

    def run(self, observer: Observer) -> None:
        observer.note_derivatives(self.outputs(observer, self.prepare(observer)), self.order, self.seed)


def _trial_of(function: Any, values: tuple[Any, ...], order: int) -> tuple[_UsersTrial, TorchLike]:
    devices = set()

    def describe(value: Any) -> Any:
        if not isinstance(value, minitorch.Tensor):
            return value
        devices.add(value.device.type)
        adapter, shape, strides = TorchLike("minitorch"), tuple(value.shape), tuple(value.stride())
        storage = adapter.to_numpy(value.detach().as_strided((span(shape, strides),), (1,)))
        assert storage is not None
        return TensorSpec(storage, adapter.dtype_of(value), shape, strides)

    call = Call(map_leaves(describe, values))
    floats = tuple(spec for spec in call.tensors() if spec.dtype in FLOATS)
    name = getattr(function, "__name__", type(function).__name__)
    state = function.state_dict() if isinstance(function, minitorch.nn.Module) else {}
    dtype, with_grad = floats[0].dtype if floats else "float32", floats if order else ()
    trial = _UsersTrial(
        Op(name, lambda d: call), name, dtype, call, 0, order, with_grad, function=function, state=state
    )
    return trial, TorchLike("minitorch", "cuda" if "cuda" in devices else "cpu")


def _mismatches(
    trial: _UsersTrial, ours: TorchLike, rivals: dict[str, Any], slopes: bool, compared: list[bool]
) -> Iterator[tuple[str, Mismatch]]:
    actual = trial.observe(ours)
    for kind, rival in rivals.items():
        # Torch's CPU can judge any device, and every installation has one.
        name, adapter = ("torch", TorchLike("torch")) if kind == "torch_version" else (kind, ours)
        theirs = replace(trial, function=rival)
        expected = theirs.observe(adapter)
        compared.append(not raised(expected))
        in_float64 = partial(theirs.observe, adapter, widen=True)
        yield from ((name, mismatch) for mismatch in compare(trial, ours, actual, expected, in_float64))
    if failure := raised(actual):
        if not rivals:
            yield "expected", Mismatch(trial, failure[0], "exception", failure[1], "no exception")
    elif slopes:
        yield from (("slope", mismatch) for mismatch in _against_slopes(trial, ours, compared))


def _against_slopes(trial: _UsersTrial, adapter: TorchLike, compared: list[bool]) -> Iterator[Mismatch]:
    """Compare gradients with finite differences in float64, wherever the function is smooth."""
    # Elements that share memory cannot be nudged one by one, so the arguments are made contiguous.
    args = map_leaves(
        lambda a: TensorSpec.of(a.values, a.dtype) if isinstance(a, TensorSpec) else a, trial.call.args
    )
    floats = tuple(spec for spec in Call(args).tensors() if spec.dtype in FLOATS)
    dense, observer = (
        replace(trial, call=Call(args), with_grad=floats),
        Observer(adapter, trial.dtype, widen=True),
    )
    function = dense.prepare(observer)
    outputs = dense.outputs(observer, function)
    counted = [i for i, output in enumerate(outputs) if output.requires_grad]
    if any(outputs[i].dtype != minitorch.float64 for i in counted):
        return
    observer.note_derivatives(outputs, 1, trial.seed)

    def loss_at(leaf: minitorch.Tensor, index: tuple[int, ...], value: float) -> float:
        leaf.data[index] = value
        results = [output.detach().cpu().numpy() for output in dense.outputs(observer, function)]
        with np.errstate(all="ignore"):
            return float(sum((results[i] * noise(results[i].shape, trial.seed + i)).sum() for i in counted))

    for label, leaf in observer.leaves.items() if counted else ():
        gradient = observer.facts[label, "gradient"].array
        slope = gradient.copy()
        for flat in np.unique(np.linspace(0, gradient.size - 1, min(gradient.size, _PROBES), dtype=int)):
            index = tuple(map(int, np.unravel_index(flat, gradient.shape)))
            x, step = leaf.detach()[index].item(), DIFFERENCE_STEP
            below, above, here = (loss_at(leaf, index, value) for value in (x - step, x + step, x))
            left, right = np.array((here - below) / step), np.array((above - here) / step)
            resolved = (
                np.spacing(abs(here)) / step < DIFFERENCE_TOLERANCE[1]
            )  # else the step is lost in rounding
            if resolved and np.isfinite(left) and close(left, right, *DIFFERENCE_TOLERANCE):  # not at a kink
                slope[index] = (left + right) / 2
                compared.append(True)
        if not close(gradient, slope, *DIFFERENCE_TOLERANCE).all():
            yield Mismatch(
                trial, label, "gradient", Numbers(gradient, "float64"), Numbers(slope.round(6), "float64")
            )


def _script(trial: Trial, function: Any, options: dict[str, Any], device: str) -> str:
    preamble = Preamble()
    arguments = [preamble.expression(function), *(source(arg, trial.tensors) for arg in trial.call.args)]
    arguments += [f"{name}={preamble.expression(value)}" for name, value in options.items()]
    lines = ["import minitorch as lib", "from minitorch.testing import check", *preamble.lines, ""]
    lines += [f"device = {device!r}"] * (device != "cpu") + input_lines(trial, device != "cpu")
    return "\n".join([*lines, f"check({', '.join(arguments)})", ""])
