"""Recurrent layers and their single-step cells, like `torch.nn.modules.rnn`.

These classes own the weights, check the arguments and stack the layers. The equations and the loop over time
are in `nn/functional/recurrent.py`.
"""

from __future__ import annotations

import math
import numbers
import warnings
from typing import Any, TypeVar

import minitorch
from minitorch import Tensor
from minitorch.core.state import state as switches
from minitorch.nn import functional as F
from minitorch.nn import init
from minitorch.nn.functional.recurrent import State, Weights, recurrent_cell, recurrent_layer
from minitorch.nn.modules.module import Module
from minitorch.nn.parameter import Parameter
from minitorch.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

Batch = TypeVar("Batch", Tensor, PackedSequence)
Device = minitorch.device | str | int | None

# The matrices of a layer's gates are stacked into one, so that one product serves them all.
_GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


def _initialise(parameters: Any, hidden_size: int) -> None:
    bound = 1 / math.sqrt(hidden_size) if hidden_size else 0.0
    for parameter in parameters:
        init.uniform_(parameter, -bound, bound)


def _describe(layer: RNNBase | RNNCellBase, **defaults: object) -> str:
    changed = [f"{name}={value}" for name in defaults if (value := getattr(layer, name)) != defaults[name]]
    return ", ".join([str(layer.input_size), str(layer.hidden_size), *changed])


def _lstm_state(hx: tuple[Tensor, Tensor] | None) -> State | None:
    if hx is not None and (isinstance(hx, Tensor) or len(hx) != 2):
        raise RuntimeError("An LSTM expects two hidden states: pass hx as the pair (h, c)")
    return None if hx is None else tuple(hx)


class RNNBase(Module):
    """A stack of recurrent layers. `mode` is "RNN_TANH", "RNN_RELU", "GRU" or "LSTM"."""

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device = None,
        dtype: minitorch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.num_layers = num_layers
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = dropout
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        self._check_options()
        self.dropout = float(dropout)

        self._all_weights: list[list[str]] = []
        rows, output_size = _GATES[mode] * hidden_size, proj_size or hidden_size
        for layer in range(num_layers):
            columns = input_size if layer == 0 else output_size * len(self._suffixes(layer))
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, columns),
                "weight_hh": (rows, output_size),
            }
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            shapes |= {"weight_hr": (proj_size, hidden_size)} if proj_size else {}
            for suffix in self._suffixes(layer):
                self._all_weights.append([name + suffix for name in shapes])
                for name, shape in shapes.items():
                    setattr(
                        self, name + suffix, Parameter(minitorch.empty(shape, device=device, dtype=dtype))
                    )
        # torch reads this list when it loads a whole pickled layer.
        self._flat_weights_names = [name for names in self._all_weights for name in names]
        self.reset_parameters()

    def _check_options(self) -> None:
        for name, kind in {"bias": bool, "batch_first": bool, "input_size": int, "hidden_size": int}.items():
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"{name} should be of type {kind.__name__}, but it is {value!r}")
        for name in ("input_size", "hidden_size", "num_layers"):
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be greater than zero, but it is {getattr(self, name)}")
        if self.mode not in _GATES:
            raise ValueError(f"Unrecognized RNN mode {self.mode!r}: choose from {list(_GATES)}")
        if self.proj_size and self.mode != "LSTM":
            raise ValueError("proj_size is only supported for LSTM")
        if not 0 <= self.proj_size < self.hidden_size:
            raise ValueError(f"proj_size must be 0 (none) or smaller than hidden_size, not {self.proj_size}")
        dropout: Any = self.dropout
        if isinstance(dropout, bool) or not isinstance(dropout, numbers.Real) or not 0 <= float(dropout) <= 1:
            raise ValueError(f"dropout should be a number in range [0, 1], but it is {dropout!r}")
        if dropout and self.num_layers == 1:
            warnings.warn("dropout acts between layers, so with num_layers=1 it does nothing", stacklevel=4)

    def _suffixes(self, layer: int) -> list[str]:
        """How the names of a layer's parameters end, for each of its directions."""
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _weights(self, suffix: str) -> Weights:
        return Weights._make(getattr(self, name + suffix, None) for name in Weights._fields)

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters, in one list for each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from ±1/sqrt(hidden_size)."""
        _initialise(self.parameters(), self.hidden_size)

    def flatten_parameters(self) -> None:
        """Do nothing: torch gathers the weights into one buffer for cuDNN, which is not used here."""

    def __getstate__(self) -> dict[str, Any]:
        """torch also expects a flat list of the weights in a whole pickled layer."""
        return vars(self) | {"_flat_weights": [getattr(self, name) for name in self._flat_weights_names]}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        super().__setstate__({name: value for name, value in attributes.items() if name != "_flat_weights"})

    def extra_repr(self) -> str:
        return _describe(
            self, proj_size=0, num_layers=1, bias=True, batch_first=False, dropout=0, bidirectional=False
        )

    def _run(self, input: Batch, state: State | None) -> tuple[Batch, State]:
        """Bring any input to the packed form, where a padded batch has one batch size at every step."""
        if isinstance(input, PackedSequence):
            batch_sizes = tuple(input.batch_sizes.tolist())
            state = self._first_state(input.data, state, batch_sizes[:1])
            rows, state = self._run_layers(input.data, batch_sizes, _reordered(state, input.sorted_indices))
            return input._replace(data=rows), _reordered(state, input.unsorted_indices)

        if input.ndim not in (2, 3):
            raise ValueError(f"{type(self).__name__}: Expected input to be 2D or 3D, but it is {input.ndim}D")
        transposed = self.batch_first and input.ndim == 3
        steps = input.transpose(0, 1) if transposed else input
        if len(steps) == 0:
            raise RuntimeError("Expected sequence length to be larger than 0: the input has no time steps")
        batch = tuple(steps.shape[1:-1])  # empty for a single sequence
        state = self._first_state(steps, state, batch)
        rows, state = self._run_layers(steps.flatten(0, -2), (math.prod(batch),) * len(steps), state)
        output = rows.unflatten(0, steps.shape[:-1])
        state = state if batch else tuple(part.squeeze(1) for part in state)
        return output.transpose(0, 1) if transposed else output, state

    def _first_state(self, input: Tensor, state: State | None, batch: tuple[int, ...]) -> State:
        """Check the input and the given state, or make one of zeros, as (layers, batch, features)."""
        dtype = self._weights("_l0").weight_ih.dtype
        if input.dtype != dtype and input.device.type not in switches.autocast:
            raise ValueError(f"The input dtype {input.dtype} does not match weight dtype {dtype}: use .to()")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"input.size(-1) must be equal to input_size, {self.input_size}, but it is {input.shape[-1]}"
            )
        layers = self.num_layers * (2 if self.bidirectional else 1)
        sizes = [self.proj_size or self.hidden_size] + ([self.hidden_size] if self.mode == "LSTM" else [])
        shapes = [(layers, *batch, size) for size in sizes]
        state = state or tuple(input.new_zeros(shape) for shape in shapes)
        for part, shape in zip(state, shapes):
            if not isinstance(part, Tensor):
                raise TypeError(f"Each hidden state must be a tensor, not a {type(part).__name__}")
            if part.shape != shape:
                raise RuntimeError(
                    f"Expected hidden size {shape}, got {tuple(part.shape)}: the layers come first and the "
                    "batch, if the input has one, second, even with batch_first=True"
                )
        return state if batch else tuple(part.unsqueeze(1) for part in state)

    def _run_layers(self, rows: Tensor, batch_sizes: tuple[int, ...], state: State) -> tuple[Tensor, State]:
        first_states = zip(*(part.unbind() for part in state))
        last_states = []
        for layer in range(self.num_layers):
            if layer > 0:
                rows = F.dropout(rows, self.dropout, self.training)
            outputs = []
            for reverse, suffix in zip((False, True), self._suffixes(layer)):
                weights = self._weights(suffix)
                output, last = recurrent_layer(
                    self.mode, rows, next(first_states), weights, batch_sizes, reverse
                )
                outputs.append(output)
                last_states.append(last)
            rows = minitorch.cat(outputs, 1) if self.bidirectional else outputs[0]
        return rows, tuple(minitorch.stack(parts) for parts in zip(*last_states))


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


class RNN(RNNBase):
    """Elman's network, h' = tanh(W x + U h), or with "relu". Takes the options of `RNNBase`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"Unknown nonlinearity {nonlinearity!r}: use 'tanh' or 'relu'")
        super().__init__(f"RNN_{nonlinearity.upper()}", input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity

    def forward(self, input: Batch, hx: Tensor | None = None) -> tuple[Batch, Tensor]:
        """Return the top layer's h at every step, and every layer's last h."""
        output, (h,) = self._run(input, None if hx is None else (hx,))
        return output, h


class GRU(RNNBase):
    """Gated recurrent units: a gate mixes the old state with a new one. Takes the options of `RNNBase`."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)

    def forward(self, input: Batch, hx: Tensor | None = None) -> tuple[Batch, Tensor]:
        """Return the top layer's h at every step, and every layer's last h."""
        output, (h,) = self._run(input, None if hx is None else (hx,))
        return output, h


class LSTM(RNNBase):
    """Long short-term memory: gates write, keep and read a memory c. Takes the options of `RNNBase`."""

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)

    def forward(
        self, input: Batch, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Batch, tuple[Tensor, Tensor]]:
        """Return the top layer's h at every step, and every layer's last (h, c)."""
        output, (h, c) = self._run(input, _lstm_state(hx))
        return output, (h, c)


class RNNCellBase(Module):
    """One time step of one recurrent layer with `num_chunks` gates, for loops written by hand."""

    bias_ih: Parameter | None
    bias_hh: Parameter | None

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool,
        num_chunks: int,
        device: Device = None,
        dtype: minitorch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

        def gate_rows(*columns: int) -> Parameter:
            return Parameter(minitorch.empty(num_chunks * hidden_size, *columns, device=device, dtype=dtype))

        self.weight_ih = gate_rows(input_size)
        self.weight_hh = gate_rows(hidden_size)
        self.register_parameter("bias_ih", gate_rows() if bias else None)
        self.register_parameter("bias_hh", gate_rows() if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw every parameter uniformly from ±1/sqrt(hidden_size)."""
        _initialise(self.parameters(), self.hidden_size)

    def extra_repr(self) -> str:
        return _describe(self, bias=True)

    def _step(self, mode: str, input: Tensor, state: State | None) -> State:
        for tensor in (input, *(state or ())):
            if tensor.ndim not in (1, 2):
                raise ValueError(f"Expected input and hidden to be 1D or 2D, but one is {tensor.ndim}D")
        if input.shape[-1] != self.input_size:
            raise RuntimeError(
                f"inconsistent input_size: the cell takes {self.input_size}, not {input.shape[-1]}"
            )
        shape = (*input.shape[:-1], self.hidden_size)
        state = state or (input.new_zeros(shape),) * (2 if mode == "LSTM" else 1)
        for part in state:
            if part.shape != shape:
                raise RuntimeError(
                    f"This batch size and hidden_size need a state of {shape}, not {tuple(part.shape)}"
                )
        weights = Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        return recurrent_cell(mode, input, state, weights)


class RNNCell(RNNCellBase):
    """One step of `RNN`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device = None,
        dtype: minitorch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES["RNN_TANH"], device, dtype)
        self.nonlinearity = nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        if self.nonlinearity not in ("tanh", "relu"):
            raise RuntimeError(f"Unknown nonlinearity {self.nonlinearity!r}: use 'tanh' or 'relu'")
        return self._step(f"RNN_{self.nonlinearity.upper()}", input, None if hx is None else (hx,))[0]

    def extra_repr(self) -> str:
        return _describe(self, bias=True, nonlinearity="tanh")


class GRUCell(RNNCellBase):
    """One step of `GRU`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: minitorch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES["GRU"], device, dtype)

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        return self._step("GRU", input, None if hx is None else (hx,))[0]


class LSTMCell(RNNCellBase):
    """One step of `LSTM`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device = None,
        dtype: minitorch.dtype | None = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, _GATES["LSTM"], device, dtype)

    def forward(self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None) -> tuple[Tensor, Tensor]:
        h, c = self._step("LSTM", input, _lstm_state(hx))
        return h, c
