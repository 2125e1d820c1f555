"""A model as one point in weight space, and back. Mirrors `torch.nn.utils.convert_parameters`."""

from __future__ import annotations

from collections.abc import Iterable

import minitorch
from minitorch import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """All the parameters, flattened and joined. Gradients flow back to them."""
    return minitorch.cat([parameter.reshape(-1) for parameter in _on_one_device(parameters)])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Give each parameter the next piece of `vec` as its data. They then share its memory."""
    if not isinstance(vec, Tensor):
        raise TypeError(f"vec must be a Tensor, not a {type(vec).__name__}.")
    listed = _on_one_device(parameters)
    sizes = [parameter.numel() for parameter in listed]
    if len(vec) < sum(sizes):
        raise RuntimeError(f"The parameters have {sum(sizes)} elements, but vec has only {len(vec)}.")
    for parameter, piece in zip(listed, vec.data[: sum(sizes)].split(sizes)):
        parameter.data = piece.view(parameter.shape)


def _on_one_device(parameters: Iterable[Tensor]) -> list[Tensor]:
    listed = list(parameters)
    if len({parameter.device for parameter in listed}) > 1:
        raise TypeError("The parameters are on different devices, so they cannot form one vector.")
    return listed
