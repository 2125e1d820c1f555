"""Read a picture straight into a tensor, like `torchvision.io`."""

from __future__ import annotations

import enum
import io
import os

from PIL import ImageOps

from minitorch import Tensor
from minitorch.vision._files import open_picture
from minitorch.vision.transforms.functional import pil_to_tensor

__all__ = ["ImageReadMode", "decode_image", "read_image"]


class ImageReadMode(enum.Enum):
    """The channels to convert a picture to."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


def decode_image(
    input: Tensor | str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The uint8 pixels, as (C, H, W), of a file given by its path or as a tensor of its bytes."""
    channels = (ImageReadMode[mode.upper()] if isinstance(mode, str) else mode).value
    with open_picture(io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input) as file:
        image = ImageOps.exif_transpose(file) if apply_exif_orientation else file
        if channels or image.mode == "1":
            image = image.convert(("L", "L", "LA", "RGB", "RGBA")[channels])
        return pil_to_tensor(image)


def read_image(
    path: str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The older name of `decode_image`."""
    return decode_image(path, mode, apply_exif_orientation)
