"""The graph behind a tensor, as `grad_fn.next_functions` gives it. Arrows point the way gradients flow.

A large graph is folded: the tape is cut into a few runs of nodes, at places that few tensors cross, such
as the end of a residual block.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

from minitorch import Tensor, nn
from minitorch.tape.history import CopySlices
from minitorch.tape.node import AccumulateGrad, Node
from minitorch.viz import layout, reading, text
from minitorch.viz.layout import Box
from minitorch.viz.picture import GREY, PALE, Canvas, Picture
from minitorch.viz.reading import Tape

MAX_RUNS = 10
LEAF_FILL, SAVING_FILL = "#ddf0ff", "#fff6e0"


def graph(
    output: Tensor, /, model: nn.Module | None = None, *, max_nodes: int = 60, **named: Tensor
) -> Picture:
    """Show the nodes behind a tensor, and what they saved. A model and keywords give tensors their names.

    >>> import minitorch
    >>> x = minitorch.ones(3, requires_grad=True)
    >>> graph(x.exp(), x=x)
    2 nodes; saved tensors hold 12 B
    #1 ExpBackward0 -> #2
         float32[3]
         saves result: float32[3], 12 B
    #2 AccumulateGrad (x)
         float32[3]
    """
    return GraphPicture(Tape(output, model, named), max_nodes)


class GraphPicture(Picture):
    """A box for each node or run of nodes, the latest first. It holds only text, so keeps nothing alive."""

    def __init__(self, tape: Tape, max_nodes: int) -> None:
        runs = runs_of(tape, max_nodes)
        box_of = {node: number for number, run in enumerate(runs) for node in run}
        held = sum(storage.nbytes() for storage in tape.held(tape.ops))
        self.heading = f"{text.counted(len(tape.nodes), 'node')}; saved tensors hold {text.size(held)}"
        self.boxes = [_node_box(tape, run[0]) if len(run) == 1 else _run_box(tape, run) for run in runs]
        folded = len(runs) < len(tape.nodes)
        if folded:
            self.heading += f"; folded into {text.counted(len(runs), 'run')}"
        for number, run in enumerate(runs):
            below = [child for node in run for child in reading.children(node) if box_of[child] != number]
            targets = Counter(box_of[n] for n in below if not (folded and isinstance(n, AccumulateGrad)))
            for target, count in targets.items():  # x * x has two edges to x, but more would only clutter
                self.boxes[number].arrows += [target] * min(count, 1 if folded else 2)

    def __str__(self) -> str:
        lines = [self.heading]
        for number, box in enumerate(self.boxes, 1):
            arrows = ", ".join(f"#{target + 1}" for target in box.arrows)
            lines.append(f"#{number} {box.title}{' -> ' if arrows else ''}{arrows}")
            lines += [f"     {line}" for line in box.lines[1:]]
        return "\n".join(lines)

    def svg(self) -> str:
        canvas = Canvas()
        canvas.text(0, 6, self.heading, GREY)
        layout.draw(canvas, self.boxes, top=28)
        return canvas.svg()

    def dot(self) -> str:
        return layout.to_dot(self.boxes)


def runs_of(tape: Tape, max_nodes: int) -> list[list[Node]]:
    """The nodes of each box, the latest box first."""
    if max_nodes < 1:
        raise ValueError(f"max_nodes must be at least 1, not {max_nodes}")
    if len(tape.nodes) <= max_nodes:
        return [[node] for node in reversed(tape.nodes)]

    place = {node: n for n, node in enumerate(tape.nodes)}
    last_use = {child: place[op] for op in tape.ops for child in reading.children(op)}
    changes = [0] * (len(place) + 1)
    for node, end in last_use.items():
        changes[place[node] + 1] += 1
        changes[end + 1] -= 1
    crossing = list(itertools.accumulate(changes))  # how many tensors a cut before each node would sever

    length = -(-len(place) // min(MAX_RUNS, max_nodes))
    cuts = {0, len(place)}
    for even in range(length, len(place), length):
        nearby = range(even - length // 2, min(even + (length + 1) // 2, len(place)))
        allowed = [cut for cut in nearby if not isinstance(tape.nodes[cut - 1], AccumulateGrad)]
        cuts.add(min(((crossing[cut], abs(cut - even), cut) for cut in allowed), default=(0,))[-1])
    return [tape.nodes[start:end] for start, end in itertools.pairwise(sorted(cuts))][::-1]


def _node_box(tape: Tape, node: Node) -> Box:
    facts, saves = [reading.outputs(node)], tape.saves(node)
    if isinstance(node, CopySlices):
        facts.append("on the view: shape {}, strides {}, offset {}".format(*node._view_geometry))
    fill = LEAF_FILL if isinstance(node, AccumulateGrad) else SAVING_FILL if saves else PALE
    return Box(tape.title(node), facts, saves, fill, [])


def _run_box(tape: Tape, run: Sequence[Node]) -> Box:
    names = [name for node in run for name in tape.names.get(node, ())]
    title = text.counted(len(run), "node")
    if names:
        title += f": {names[0]}" if len(names) == 1 else f": {names[0]} to {names[-1]}"
    leaves = [node.variable for node in run if isinstance(node, AccumulateGrad)]
    kinds = Counter(text.clipped(node.name()) for node in run if not isinstance(node, AccumulateGrad))
    counts = text.first_few([f"{count:,} {name}" for name, count in kinds.most_common()], 6)
    facts = [", ".join(counts[start : start + 3]) for start in range(0, len(counts), 3)]
    elements = text.counted(sum(leaf.numel() for leaf in leaves), "element")
    facts.append(f"ends in {reading.outputs(run[-1])}" + f"; its leaves have {elements}" * bool(leaves))
    held = sum(storage.nbytes() for storage in tape.held(run))
    return Box(title, facts, [f"saves {text.size(held)}"] if held else [], SAVING_FILL if held else PALE, [])
