"""What the data sets share, like `torchvision.datasets.vision`: a folder, and transforms run on each read."""

from __future__ import annotations

import os
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

from minitorch.utils.data import Dataset

Transform = Callable[[Any], Any] | None


class VisionDataset(Dataset[tuple[Any, Any]]):
    """A data set of (image, target) pairs. Subclasses define `__getitem__` and `__len__`."""

    def __init__(
        self,
        root: str | Path | None = None,
        transforms: Callable[[Any, Any], tuple[Any, Any]] | None = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError("Pass transforms, or else transform and target_transform, but not both.")
        self.root: Any = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        if transforms is not None:
            self.transforms = transforms

    def _transform_each(self, image: Any, target: Any) -> tuple[Any, Any]:
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    transforms: Any = _transform_each  # for subclasses: what to pass an image and its target through

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def extra_repr(self) -> str:
        """More lines for `repr`."""
        return ""

    def __repr__(self) -> str:
        facts = [f"Number of datapoints: {len(self)}"]
        facts += [f"Root location: {self.root}"] if self.root is not None else []
        facts += self.extra_repr().splitlines()
        for label, transform in ("Transform", self.transform), ("Target transform", self.target_transform):
            facts += [f"{label}: {transform!r}"] if transform is not None else []
        return f"Dataset {type(self).__name__}\n" + textwrap.indent("\n".join(facts), "    ")


class PublishedDataset(VisionDataset):
    """A data set that can be downloaded, and comes in a part to train on and a part to test on."""

    classes: list[str]
    data: Any
    targets: Any

    def __init__(
        self,
        root: str | Path,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        super().__init__(root, transform=transform, target_transform=target_transform)
        self.train = train
        if download:
            self.download()
        self._load()

    def download(self) -> None:
        """Fetch and unpack whatever is not under `root` yet."""
        raise NotImplementedError

    def _load(self) -> None:
        """Set `data` and `targets` from the files."""
        raise NotImplementedError

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def extra_repr(self) -> str:
        return f"Split: {'Train' if self.train else 'Test'}"
