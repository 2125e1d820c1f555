"""Backward, step by step. The real engine runs, as it does for `autograd.grad`, and we note what it does.

The notes become one page, player.html, which first records the tape node by node and then plays it back.
"""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from html import escape
from pathlib import Path
from string import Template

from minitorch import Tensor, nn
from minitorch.autograd.anomaly_mode import set_detect_anomaly
from minitorch.tape import start
from minitorch.tape.engine import BackwardPass
from minitorch.tape.node import Grads, Node
from minitorch.viz import reading, text
from minitorch.viz.graphs import GraphPicture, runs_of
from minitorch.viz.picture import Picture
from minitorch.viz.reading import Tape

MAX_STEPS = 500  # of a longer tape, the page shows evenly spaced steps
MAX_LISTED = 8


def backward(
    output: Tensor | Callable[[], Tensor],
    /,
    model: nn.Module | None = None,
    *,
    gradient: Tensor | None = None,
    max_nodes: int = 60,
    **named: Tensor,
) -> Picture:
    """Show what `output.backward(gradient)` would do, leaving the graph and every `.grad` as they are.

    Pass a function that computes the output, to see the line that recorded each node as well.

    >>> import minitorch
    >>> x = minitorch.tensor(3.0, requires_grad=True)
    >>> backward(x * x, x=x)
    1. MulBackward0 gets 1
         sends 3 to AccumulateGrad (x)
         sends 3 to AccumulateGrad (x)
         waiting: AccumulateGrad (x) has 6, and is ready
    2. AccumulateGrad (x) gets 6
    """
    if callable(output):
        with set_detect_anomaly(True, check_nan=False):
            output = output()
    tape = Tape(output, model, named)
    return BackwardPicture(tape, max_nodes, WatchedPass(tape, output, gradient, max_nodes))


@dataclass
class Step:
    """One node, at the moment when it is recorded or when it has just run."""

    phase: str
    number: int
    box: int
    title: str
    line: str
    saves: list[str]
    formula: str
    gets: str = ""
    sends: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    waiting_boxes: list[int] = field(default_factory=list)


def _values(grads: Grads) -> str:
    shown = ["None" if grad is None else text.values(grad) for grad in grads[:MAX_LISTED]]
    return ", ".join(shown + ["…"] * (len(grads) > MAX_LISTED)) or "None"


class WatchedPass(BackwardPass):
    """A pass that keeps the graph, stops short of `.grad`, and describes its steps."""

    def __init__(self, tape: Tape, output: Tensor, gradient: Tensor | None, max_nodes: int) -> None:
        super().__init__(
            start.root_of(output, gradient), retain_graph=True, targets=tape.leaves, capture=True
        )
        self.tape = tape
        self.box_of = {node: number for number, run in enumerate(runs_of(tape, max_nodes)) for node in run}
        self.source = functools.cache(reading.source)
        self.spacing = -(-len(tape.nodes) // MAX_STEPS)
        self.steps = [self.describe("forward", n, op) for n, op in enumerate(tape.ops, 1) if self.shows(n)]
        self.count = 0
        self.unfinished: Step | None = None

    def shows(self, number: int) -> bool:
        """Whether the page has room for this step."""
        return (number - 1) % self.spacing == 0 or number in (len(self.tape.ops), len(self.tape.nodes))

    def describe(self, phase: str, number: int, node: Node) -> Step:
        """What is known of a node before it runs."""
        formula = "\n\n".join(self.source(*each) for each in reading.derivatives(node))
        title, saves = self.tape.title(node), self.tape.saves(node)
        return Step(phase, number, self.box_of[node], title, reading.users_line(node), saves, formula)

    def step(self, node: Node) -> Grads:
        if node is self.root:
            return super().step(node)
        self.note_waiting()
        self.count += 1
        incoming = self.waiting.get(node, [])
        retainers, node._retainers = node._retainers, None  # retain_grad() would write to a .grad
        try:
            results = super().step(node)
        finally:
            node._retainers = retainers
        if self.shows(self.count):
            step = self.unfinished = self.describe("backward", self.count, node)
            step.gets = _values(self.captured.get(node) or incoming)  # a leaf's is after its hooks
            sent = [(child, grad) for (child, _), grad in zip(node._edges, results) if child is not None]
            step.sends = [f"{_values([grad])} to {self.tape.title(to)}" for to, grad in sent[:MAX_LISTED]]
            step.sends += [f"{len(sent) - MAX_LISTED:,} more"] * (len(sent) > MAX_LISTED)
            self.steps.append(step)
        return results

    def note_waiting(self) -> None:
        """Finish the last step's description, now that the engine has delivered its gradients."""
        step, self.unfinished = self.unfinished, None
        if step is None:
            return
        step.waiting_boxes = sorted({self.box_of[node] for node in self.waiting})
        for node, sums in itertools.islice(self.waiting.items(), MAX_LISTED):
            status = f"needs {self.consumers[node]:,} more" if self.consumers[node] else "is ready"
            step.waiting.append(f"{self.tape.title(node)} has {_values(sums)}, and {status}")
        step.waiting += [f"{len(self.waiting) - MAX_LISTED:,} more"] * (len(self.waiting) > MAX_LISTED)


class BackwardPicture(GraphPicture):
    """The graph, and the steps that pass over it. As SVG or DOT it is the graph alone."""

    def __init__(self, tape: Tape, max_nodes: int, watched: WatchedPass) -> None:
        super().__init__(tape, max_nodes)
        watched.run(create_graph=False)
        self.steps, self.max_nodes = watched.steps, max_nodes
        self.totals = {"forward": len(tape.ops), "backward": watched.count}

    def __str__(self) -> str:
        steps = [step for step in self.steps if step.phase == "backward"]
        lines, previous = [], 0
        for step in steps if len(steps) <= self.max_nodes else steps[:5] + steps[5:][-5:]:
            if skipped := step.number - previous - 1:
                lines.append(f"({text.counted(skipped, 'step')} left out)")
            lines.append(f"{step.number}. {step.title} gets {step.gets}")
            lines += [f"     recorded at {step.line}"] * bool(step.line)
            lines += [f"     sends {each}" for each in step.sends]
            lines += [f"     waiting: {each}" for each in step.waiting]
            previous = step.number
        return "\n".join(lines)

    def html(self) -> str:
        data = json.dumps({"steps": [asdict(step) for step in self.steps], "totals": self.totals})
        page = Template(Path(__file__).with_name("player.html").read_text(encoding="utf-8"))
        # With no "<" in the data, no name can end the script that holds it.
        return page.substitute(graph=self.svg(), data=data.replace("<", "\\u003c"))

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        """In a frame of its own, so that the page's script and styles do not meet the notebook's."""
        frame = (
            f'<iframe sandbox="allow-scripts" srcdoc="{escape(self.html())}" title="Backward, step by step" '
            'style="width: 100%; height: 640px; border: 0"></iframe>'
        )
        return {"text/html": frame, "text/plain": str(self)}
