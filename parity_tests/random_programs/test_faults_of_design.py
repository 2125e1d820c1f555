"""Mistakes that a designer of an autograd engine might make, each of which the default run must notice.

A mutant changes one operator. These change a decision: about aliasing, order, lifetime or threads.
"""

import __future__

import gc
import inspect
import textwrap

import pytest
from hypothesis import Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from minitorch.core import state
from minitorch.ops import variable
from minitorch.tape import engine, formulas, history, node, saved
from parity_tests.conftest import DEFAULT_EXAMPLES
from parity_tests.random_programs.machine import RandomProgram
from parity_tests.random_programs.test_random_programs import (
    PROGRAMS_PER_EXAMPLE,
    STEPS,
    STORIES_PER_EXAMPLE,
    search_stories,
)
from parity_tests.tape import test_lifetimes, test_threads

pytestmark = pytest.mark.slow


def as_by_default(per_example, **more):
    return settings(
        max_examples=DEFAULT_EXAMPLES * per_example, derandomize=True, phases=[Phase.generate], **more
    )


def state_machine():
    search = as_by_default(PROGRAMS_PER_EXAMPLE, stateful_step_count=STEPS)
    run_state_machine_as_test(lambda: RandomProgram("cpu", "cpu"), settings=search)


def random_programs():
    search_stories("cpu", "cpu", as_by_default(STORIES_PER_EXAMPLE))
    state_machine()


def fault(name, function, right, wrong, noticed_by=random_programs):
    return pytest.param(function, right, wrong, noticed_by, id=name)


FAULTS = [
    # Aliasing
    fault(
        "waiting gradients are added in place",
        engine.BackwardPass.deliver,
        "so_far + grad",
        "(so_far.add_(grad) if so_far._contiguous and not state.grad_enabled else so_far + grad)",
        state_machine,
    ),
    fault(
        "a leaf keeps the gradient that it is handed",
        node.accumulate,
        "may_keep and ",
        "",
    ),
    fault(
        "a write to a view edits the gradient that arrives",
        history.CopySlices._backward,
        "grads[0]._copy_with_strides(self._base_strides)",
        "grads[0] if grads[0]._strides == self._base_strides else grads[0].contiguous()",
    ),
    fault(
        "an in-place op saves its input without a copy",
        formulas.FormulaNode._save_inputs,
        "value.clone() if about_to_change else value",
        "value.data if about_to_change else value",
    ),
    fault("detach has its own version", variable.detach, "twin(input)", "get_data(input)"),
    fault(
        "saved outputs are not checked",
        saved.SavedTensor.unpack,
        "self.check_version(owner)",
        "self.output_nr is None and self.check_version(owner)",
    ),
    # Order
    fault("the oldest node runs first", engine.BackwardPass.play, "-child._position", "child._position"),
    fault(
        "a node does not wait for its consumers",
        engine.BackwardPass.play,
        "self.consumers[child] == 0",
        "self.consumers[child] >= 0",
    ),
    fault(
        "retain_grad stays with the old value",
        history.move_history,
        "tensor._retains_grad and",
        "False and",
    ),
    # Lifetime
    fault("nothing is freed by backward", engine.BackwardPass.step, "not self.retain_graph", "False"),
    fault(
        "a node holds its own output",
        saved.SavedTensor.__init__,
        "twin(tensor) if is_output else tensor",
        "tensor",
        test_lifetimes.test_a_graph_is_freed_with_its_last_tensor,
    ),
    fault(
        "a leaf holds its accumulator",
        history.gradient_edge,
        "weakref.ref(accumulator)",
        "lambda held=accumulator: held",
        test_lifetimes.test_a_graph_is_freed_with_its_last_tensor,
    ),
    fault(
        "gradients stay until the pass ends",
        engine.BackwardPass.step,
        "self.waiting.pop(node)",
        "self.waiting.get(node)",
        test_lifetimes.test_backward_frees_what_it_has_used,
    ),
    # Threads
    fault(
        "a leaf is not locked",
        node.accumulate,
        "with _accumulating:",
        "if True:",
        test_threads.test_two_first_gradients_that_arrive_at_once_both_count,
    ),
    fault(
        "a block sets a switch for every thread",
        state.using,
        "vars(state).update(switches)",
        "[setattr(each, *item) for item in switches.items() for each in (state, ThreadState)]",
        test_threads.test_backward_leaves_the_switches_of_other_threads_alone,
    ),
]


def test_the_same_programs_pass_without_a_fault():
    random_programs()


@pytest.mark.parametrize(("function", "right", "wrong", "noticed_by"), FAULTS)
def test_a_fault_of_design_is_noticed(monkeypatch, function, right, wrong, noticed_by):
    function = inspect.unwrap(function)
    source = textwrap.dedent(inspect.getsource(function))
    assert right in source, "the library has changed; plant this fault in its new code"
    edited, flags = source.replace(right, wrong), __future__.annotations.compiler_flag
    exec(compile(edited, "<planted>", "exec", flags), function.__globals__, planted := {})
    monkeypatch.setattr(function, "__code__", inspect.unwrap(planted[function.__name__]).__code__)
    for name in state.ThreadState.__annotations__:  # to be put back, whatever the fault does to them
        monkeypatch.setattr(state.ThreadState, name, getattr(state.ThreadState, name))
    gc.disable()
    try:
        with pytest.raises(AssertionError):
            noticed_by()
    finally:
        gc.enable()
