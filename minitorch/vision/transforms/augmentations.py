"""The random transforms, which show a model a slightly different picture in each epoch.

They draw from the CPU's stream, in torchvision's order, so the same seed gives the same pictures. A tensor
that holds a batch gets one draw for all its images.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import minitorch
from minitorch import Tensor
from minitorch.vision.transforms import functional as F
from minitorch.vision.transforms.functional.conversion import Picture, require_tensor
from minitorch.vision.transforms.functional.geometry import Fill, InterpolationMode, Ints, pair
from minitorch.vision.transforms.transforms import Transform

__all__ = [
    "ColorJitter",
    "GaussianBlur",
    "RandomAffine",
    "RandomApply",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomVerticalFlip",
]

Box = tuple[int, int, int, int]  # top, left, height, width
Range = Sequence[float]  # low, high
_TRIES = 10  # to draw a box that fits into the image


def _happens(probability: float) -> bool:
    return bool(minitorch.rand(1, device="cpu") < probability)


def _uniform(low: float, high: float) -> float:
    return float(minitorch.empty(1, device="cpu").uniform_(low, high))


def draw_offset(room: int) -> int:
    """A whole number from 0 to `room`, both included."""
    return int(minitorch.randint(0, room + 1, (1,), device="cpu"))


def _sides(area: float, scale: Range, ratio: Range) -> tuple[int, int]:
    """The sides of a box with a random share of `area`, the first a random `ratio` times the second."""
    area *= _uniform(*scale)
    logs = minitorch.tensor(ratio, device="cpu").log().tolist()  # in logarithms, 2 is as likely as 1/2
    aspect = math.exp(_uniform(*logs))
    return round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))


def _range(value: Any, name: str, middle: float = 0, lowest: float = -math.inf) -> Range:
    """(low, high), from itself or from how far both are from the middle."""
    if isinstance(value, Sequence):
        if len(value) != 2:
            raise ValueError(f"{name} should be one number or (min, max), not {value!r}")
        return float(value[0]), float(value[1])
    if value < 0:
        raise ValueError(f"If {name} is a single number, it must be non negative. Got {value}.")
    return float(max(middle - value, lowest)), float(middle + value)


class RandomApply(Transform):
    """With probability `p`, apply all the transforms; otherwise none."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]], p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = transforms, p

    def forward(self, img: Any) -> Any:
        for transform in self.transforms if _happens(self.p) else ():
            img = transform(img)
        return img


@dataclass(eq=False)
class RandomChoice:
    """Apply one of the transforms, with the weights `p`. As in torchvision, Python's `random` picks it."""

    transforms: Sequence[Callable[..., Any]]
    p: Sequence[float] | None = None

    def __call__(self, *args: Any) -> Any:
        return random.choices(self.transforms, weights=self.p)[0](*args)


@dataclass(eq=False)
class RandomHorizontalFlip(Transform):
    """With probability `p`, swap left and right."""

    p: float = 0.5

    def forward(self, img: Picture) -> Picture:
        return F.hflip(img) if _happens(self.p) else img


@dataclass(eq=False)
class RandomVerticalFlip(Transform):
    """With probability `p`, swap top and bottom."""

    p: float = 0.5

    def forward(self, img: Picture) -> Picture:
        return F.vflip(img) if _happens(self.p) else img


@dataclass(eq=False)
class RandomGrayscale(Transform):
    """With probability `p`, drop the colour. The number of channels stays."""

    p: float = 0.1

    def forward(self, img: Picture) -> Picture:
        return F.rgb_to_grayscale(img, F.get_image_num_channels(img)) if _happens(self.p) else img


@dataclass(eq=False)
class RandomCrop(Transform):
    """Cut out a box of `size` anywhere. With `padding`, a box of the image's own size shifts the image."""

    size: Ints
    padding: Ints | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.size = pair(self.size, "size")

    @staticmethod
    def get_params(img: Picture, output_size: tuple[int, int]) -> Box:
        """Draw a box, for instance to cut the same one out of an image and its mask."""
        (_, height, width), (rows, columns) = F.get_dimensions(img), output_size
        if rows > height or columns > width:
            raise ValueError(
                f"Required crop size {output_size} is larger than input image size {(height, width)}. "
                "Resize it first, or pass pad_if_needed=True."
            )
        if (rows, columns) == (height, width):
            return 0, 0, rows, columns
        return draw_offset(height - rows), draw_offset(width - columns), rows, columns

    def forward(self, img: Picture) -> Picture:
        size = pair(self.size, "size")
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            _, height, width = F.get_dimensions(img)
            img = F.pad(
                img, (max(size[1] - width, 0), max(size[0] - height, 0)), self.fill, self.padding_mode
            )
        return F.crop(img, *self.get_params(img, size))


@dataclass(eq=False)
class RandomResizedCrop(Transform):
    """Cut out a share `scale` of the area, whose width is `ratio` times its height, and resize it."""

    size: Ints
    scale: Range = (0.08, 1.0)
    ratio: Range = (3 / 4, 4 / 3)
    interpolation: InterpolationMode | int = InterpolationMode.BILINEAR
    antialias: bool | None = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.size = pair(self.size, "size")

    @staticmethod
    def get_params(img: Picture, scale: Range, ratio: Range) -> Box:
        """Draw a box. If none fits, take the largest in the middle that has an allowed ratio."""
        _, height, width = F.get_dimensions(img)
        for _ in range(_TRIES):
            columns, rows = _sides(height * width, scale, ratio)
            if 0 < rows <= height and 0 < columns <= width:
                return draw_offset(height - rows), draw_offset(width - columns), rows, columns
        rows, columns = min(height, round(width / min(ratio))), min(width, round(height * max(ratio)))
        return (height - rows) // 2, (width - columns) // 2, rows, columns

    def forward(self, img: Picture) -> Picture:
        box = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *box, self.size, self.interpolation, self.antialias)


@dataclass(eq=False)
class RandomRotation(Transform):
    """Turn by up to `degrees` either way, or by an angle in (min, max)."""

    degrees: float | Range
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.degrees = _range(self.degrees, "degrees")

    @staticmethod
    def get_params(degrees: Range) -> float:
        """Draw an angle."""
        return _uniform(*degrees)

    def forward(self, img: Picture) -> Picture:
        angle = self.get_params(_range(self.degrees, "degrees"))
        return F.rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


@dataclass(eq=False)
class RandomAffine(Transform):
    """Turn, move by up to the shares `translate` of the width and height, scale and shear.

    `shear` is a range of degrees along x, or four numbers: a range along x and one along y.
    """

    degrees: float | Range
    translate: Sequence[float] | None = None
    scale: Range | None = None
    shear: float | Sequence[float] | None = None
    interpolation: InterpolationMode | int = InterpolationMode.NEAREST
    fill: Fill = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.degrees = _range(self.degrees, "degrees")
        if self.translate is not None and not all(0 <= share <= 1 for share in self.translate):
            raise ValueError(f"translation values should be between 0 and 1, not {self.translate}")

    def forward(self, img: Picture) -> Picture:
        angle = _uniform(*_range(self.degrees, "degrees"))
        limits = [share * side for share, side in zip(self.translate or (), F.get_image_size(img))]
        move = [round(_uniform(-limit, limit)) for limit in limits] or [0, 0]
        scale = 1.0 if self.scale is None else _uniform(*self.scale)
        shear = [0.0, 0.0]
        if isinstance(self.shear, Sequence) and len(self.shear) == 4:
            shear = [_uniform(*self.shear[:2]), _uniform(*self.shear[2:])]
        elif self.shear is not None:
            shear[0] = _uniform(*_range(self.shear, "shear"))
        return F.affine(img, angle, move, scale, shear, self.interpolation, self.fill, self.center)


class ColorJitter(Transform):
    """Change brightness, contrast, saturation and hue, in a random order: each by up to the given amount."""

    def __init__(
        self,
        brightness: float | Range = 0,
        contrast: float | Range = 0,
        saturation: float | Range = 0,
        hue: float | Range = 0,
    ) -> None:
        super().__init__()
        self.brightness = self._factors(brightness, "brightness")
        self.contrast = self._factors(contrast, "contrast")
        self.saturation = self._factors(saturation, "saturation")
        self.hue = self._factors(hue, "hue")

    @staticmethod
    def _factors(value: float | Range, name: str) -> Range | None:
        """The range to draw from, or None if it would change nothing."""
        neutral, lowest, highest = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
        low, high = _range(value, name, neutral, lowest)
        if not lowest <= low <= high <= highest:
            raise ValueError(f"{name} values should be between {lowest} and {highest}, but got {value}")
        return None if low == high == neutral else (low, high)

    def forward(self, img: Picture) -> Picture:
        order = minitorch.randperm(4, device="cpu").tolist()
        ranges = self.brightness, self.contrast, self.saturation, self.hue
        factors = [None if limits is None else _uniform(*limits) for limits in ranges]
        steps: list[Any] = [F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue]
        for index in order:
            if factors[index] is not None:
                img = steps[index](img, factors[index])
        return img

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={getattr(self, name)}" for name in "brightness contrast saturation hue".split()
        )


@dataclass(eq=False)
class GaussianBlur(Transform):
    """Blur with a standard deviation drawn from the range `sigma`."""

    kernel_size: Ints
    sigma: float | Range = (0.1, 2.0)

    def forward(self, img: Picture) -> Picture:
        return F.gaussian_blur(img, self.kernel_size, _uniform(*pair(self.sigma, "sigma")))


@dataclass(eq=False)
class RandomErasing(Transform):
    """With probability `p`, cover a box of a tensor with `value`, or with noise if that is "random"."""

    p: float = 0.5
    scale: Range = (0.02, 0.33)
    ratio: Range = (0.3, 3.3)
    value: float | Sequence[float] | str = 0
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.value, str) and self.value != "random":
            raise ValueError(f"If value is str, it should be 'random', not {self.value!r}")
        if not all(0 <= share <= 1 for share in (self.p, *self.scale)):
            raise ValueError(f"p and scale should be between 0 and 1. Got {self.p} and {self.scale}.")

    def forward(self, img: Tensor) -> Tensor:
        require_tensor(img, "RandomErasing")
        channels, height, width = F.get_dimensions(img)
        for _ in range(_TRIES if _happens(self.p) else 0):
            rows, columns = _sides(height * width, self.scale, self.ratio)
            if rows < height and columns < width:
                if isinstance(self.value, str):
                    patch = minitorch.randn(channels, rows, columns, dtype=minitorch.float32, device="cpu")
                else:
                    patch = img.new_tensor(self.value).view(-1, 1, 1)
                top, left = draw_offset(height - rows), draw_offset(width - columns)
                return F.erase(img, top, left, rows, columns, patch.to(img.device), self.inplace)
        return img
