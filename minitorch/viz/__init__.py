"""Pictures of the machinery, which PyTorch leaves to other packages. See docs/pictures.md.

Each function returns a `Picture`, which shows inline in a notebook, prints as text and saves to a file.
"""

from minitorch.viz.graphs import graph
from minitorch.viz.picture import Picture
from minitorch.viz.player import backward
from minitorch.viz.storages import storage
from minitorch.viz.timelines import memory
from minitorch.viz.traces import trace

__all__ = ["Picture", "backward", "graph", "memory", "storage", "trace"]
