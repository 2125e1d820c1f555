"""The lines that random programs leave out, because minitorch differs from torch there on purpose.

Each function says whether a template, about to be run on the tensor named `x`, meets its quirk.

One more is not about a line: a tensor made in inference mode is compared once and then left alone. What
torch does with one afterwards follows from which of its dispatch keys are missing, not from a rule (a refused
`sin_()` still writes; `.data` escapes the guard), so named cases test the rules that it documents.
"""


def graph_work_in_inference_mode(program, template, x):
    """There torch silently ignores `detach_()` and `create_graph`; minitorch obeys or refuses them."""
    words = ("detach_", "grad", "hook", "backward", "is_leaf")
    return "inference" in program.mode and any(word in template for word in words)


def tolerated_write_to_expanded_tensor(program, template, x):
    """torch only warns of an indexed write, and skips a copy onto itself; minitorch refuses every write."""
    return (
        template in ("{x}[[0]] = 4", "{x}.copy_({y})", "{x}[...] = {y}")
        and 0 in program.twins.theirs[x].stride()
    )


def write_to_a_view_that_torch_takes_for_a_leaf(program, template, x):
    """If a view's base has come to require grad, torch refuses a write until the view's `grad_fn` is read."""
    view = program.twins.ours[x]
    unread = view._base is not None and view._base._grad_fn is not None and view._grad_fn is None
    return unread and ("_(" in template or "= " in template)


QUIRKS = [
    graph_work_in_inference_mode,
    tolerated_write_to_expanded_tensor,
    write_to_a_view_that_torch_takes_for_a_leaf,
]
