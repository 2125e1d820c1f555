"""Rotate, shift, scale and shear.

A warp works backwards: for each pixel of the result, a matrix says where in the input to look.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from minitorch import Tensor
from minitorch.core.backend import Array
from minitorch.vision.transforms.functional.conversion import Picture, as_floats, as_pixels, get_dimensions
from minitorch.vision.transforms.functional.geometry import (
    Fill,
    InterpolationMode,
    interpolation_name,
    pair,
    pillow_colour,
    pillow_filter,
)

__all__ = ["affine", "rotate"]


def _backward_map(
    center: Sequence[float], angle: float, translate: Sequence[float], scale: float, shear: Sequence[float]
) -> Array:
    """The 2 by 3 matrix from a point (x, y, 1) of the result to its source: each step undone, last first."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    along_x, along_y = np.tan(np.radians(shear))
    linear = np.array([[1, along_x], [0, 1]]) @ [[1, 0], [along_y, 1]] @ [[cos, sin], [-sin, cos]] / scale
    return np.column_stack([linear, center - linear @ np.add(center, translate)])


def _warp(
    img: Tensor, matrix: Array, height: int, width: int, interpolation: InterpolationMode | int, fill: Fill
) -> Tensor:
    """Look up every pixel of a result of this size. `matrix` measures from the middle of both images."""
    mode, (_, old_height, old_width) = interpolation_name(interpolation), get_dimensions(img)
    if mode not in ("nearest", "bilinear"):
        raise ValueError(
            f"Interpolation mode {mode!r} is unsupported with Tensor input: use NEAREST or BILINEAR"
        )
    across, down = np.arange(width) - (width - 1) / 2, np.arange(height)[:, None] - (height - 1) / 2
    x, y = (a * across + b * down + c for a, b, c in matrix)
    x, y = x + (old_width - 1) / 2, y + (old_height - 1) / 2
    if mode == "nearest":
        neighbours = [(y.round(), x.round(), 1.0)]
    else:
        corners = [(np.floor(y) + i, np.floor(x) + j) for i in (0, 1) for j in (0, 1)]
        neighbours = [(row, column, (1 - abs(y - row)) * (1 - abs(x - column))) for row, column in corners]

    pixels = as_floats(img)
    result = covered = pixels.new_zeros(())
    for row, column, share in neighbours:
        rows, columns = row.clip(0, old_height - 1), column.clip(0, old_width - 1)
        weight = pixels.new_tensor(share * ((rows == row) & (columns == column)))  # 0 outside the image
        result = result + weight * pixels[..., rows.astype(np.int64), columns.astype(np.int64)]
        covered = covered + weight
    if fill is not None:
        colour = pixels.new_tensor(fill)
        result = result * covered + (1 - covered) * (colour.view(-1, 1, 1) if colour.ndim else colour)
    return as_pixels(result, img.dtype)


def _from_middle(center: Sequence[float] | None, height: int, width: int) -> tuple[float, float]:
    return (0, 0) if center is None else (center[0] - width / 2, center[1] - height / 2)


def affine(
    img: Picture,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Picture:
    """Shear, scale and turn clockwise about `center`, then move by (x, y). Angles are in degrees."""
    _, height, width = get_dimensions(img)
    if scale <= 0 or len(translate) != 2:
        raise ValueError(f"scale should be positive and translate two numbers. Got {scale} and {translate}.")
    shears = pair(shear, "shear") if isinstance(shear, Sequence) else (shear, 0)
    if isinstance(img, Tensor):
        matrix = _backward_map(_from_middle(center, height, width), angle, translate, scale, shears)
        return _warp(img, matrix, height, width, interpolation, fill)
    matrix = _backward_map(center or (width / 2, height / 2), angle, translate, scale, shears)
    resample, colour = pillow_filter(interpolation), pillow_colour(img, fill)
    return img.transform(
        img.size, Image.Transform.AFFINE, matrix.ravel().tolist(), resample, fillcolor=colour
    )


def rotate(
    img: Picture,
    angle: float,
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Picture:
    """Turn counter-clockwise by `angle` degrees. `expand` makes the result large enough for the corners."""
    _, height, width = get_dimensions(img)
    if isinstance(img, Image.Image):
        about = None if center is None else pair(center, "center")
        return img.rotate(
            angle, pillow_filter(interpolation), expand, about, fillcolor=pillow_colour(img, fill)
        )
    matrix = _backward_map(_from_middle(center, height, width), -angle, (0, 0), 1, (0, 0))
    if expand:
        half: Array = np.array([width, height]) / 2
        corners: Array = half * [(-1, -1), (-1, 1), (1, -1), (1, 1)] @ matrix[:, :2].T + matrix[:, 2] + half
        corners = corners.round(4)  # or 3.0000001 would cost a whole row
        width, height = (np.ceil(corners.max(0)) - np.floor(corners.min(0))).astype(int)
    return _warp(img, matrix, height, width, interpolation, fill)
