"""Pictures of noise, like `torchvision.datasets.FakeData`, to try a script with before the data arrive."""

from __future__ import annotations

from typing import Any

import minitorch
from minitorch.vision.datasets.vision import Transform, VisionDataset
from minitorch.vision.transforms.functional import to_pil_image


class FakeData(VisionDataset):
    """Random images with random labels. Each depends on its index and `random_offset` alone."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Transform = None,
        target_transform: Transform = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(transform=transform, target_transform=target_transform)
        self.size, self.image_size = size, image_size
        self.num_classes, self.random_offset = num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        if index >= self.size:
            raise IndexError(f"FakeData index out of range: {index}, of {self.size} images")
        generator = minitorch.Generator().manual_seed(index + self.random_offset)
        image = minitorch.randn(*self.image_size, generator=generator)
        target = minitorch.randint(0, self.num_classes, (1,), generator=generator)
        return self._transform_each(to_pil_image(image), int(target))

    def __len__(self) -> int:
        return self.size
