"""ResNet-18 (He et al., 2015), with the parameter names of `torchvision.models.resnet`.

Each block adds its input to its output. So it has to learn only a correction, and the gradient reaches the
first layers through the additions, however many blocks there are.
"""

from __future__ import annotations

import enum
import os
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import minitorch
from minitorch import Tensor, nn
from minitorch.vision import _files, transforms

NormLayer = Callable[[int], nn.Module]


class BasicBlock(nn.Module):
    """Two 3 by 3 convolutions and a shortcut. `downsample` fits the shortcut to a change of shape."""

    expansion = 1

    def __init__(
        self,
        inplanes: int,
        planes: int,
        stride: int = 1,
        downsample: nn.Module | None = None,
        *,
        norm_layer: NormLayer | None = None,
    ) -> None:
        super().__init__()
        norm_layer = norm_layer or nn.BatchNorm2d
        self.conv1 = nn.Conv2d(inplanes, planes, 3, stride, padding=1, bias=False)  # the norm has the bias
        self.bn1 = norm_layer(planes)
        self.relu = nn.ReLU(inplace=True)
        self.conv2 = nn.Conv2d(planes, planes, 3, padding=1, bias=False)
        self.bn2 = norm_layer(planes)
        self.downsample = downsample
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        correction = self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x)))))
        output: Tensor = self.relu(correction + (x if self.downsample is None else self.downsample(x)))
        return output


class ResNet(nn.Module):
    """A stem, four stages of `layers[i]` blocks, and a linear head.

    Each stage after the first halves the height and width, and doubles the channels.
    """

    def __init__(
        self,
        block: type[BasicBlock],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        *,
        norm_layer: NormLayer | None = None,
    ) -> None:
        super().__init__()
        norm = norm_layer or nn.BatchNorm2d

        def stage(inputs: int, outputs: int, blocks: int, stride: int) -> nn.Sequential:
            shortcut = None
            if stride != 1:
                shortcut = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), norm(outputs))
            first = block(inputs, outputs, stride, shortcut, norm_layer=norm)
            return nn.Sequential(
                first, *(block(outputs, outputs, norm_layer=norm) for _ in range(blocks - 1))
            )

        self.conv1 = nn.Conv2d(3, 64, 7, stride=2, padding=3, bias=False)
        self.bn1 = norm(64)
        self.relu = nn.ReLU(inplace=True)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = stage(64, 64, layers[0], stride=1)
        self.layer2 = stage(64, 128, layers[1], stride=2)
        self.layer3 = stage(128, 256, layers[2], stride=2)
        self.layer4 = stage(256, 512, layers[3], stride=2)
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(512, num_classes)

        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
            elif isinstance(module, BasicBlock) and zero_init_residual and module.bn2.weight is not None:
                nn.init.zeros_(module.bn2.weight)  # the block starts out as its shortcut alone

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        scores: Tensor = self.fc(self.avgpool(x).flatten(1))
        return scores


class _Preprocessing(nn.Module):
    """What ImageNet's pictures went through when the weights were evaluated."""

    def __init__(self, crop_size: int = 224, resize_size: int = 256) -> None:
        super().__init__()
        self.crop_size, self.resize_size = [crop_size], [resize_size]
        self.mean, self.std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]

    def forward(self, img: Any) -> Tensor:
        steps = transforms.functional
        img = steps.center_crop(steps.resize(img, self.resize_size), self.crop_size)
        pixels = img if isinstance(img, Tensor) else steps.pil_to_tensor(img)
        return steps.normalize(steps.convert_image_dtype(pixels), self.mean, self.std)


class ResNet18_Weights(enum.Enum):
    """torchvision's weights, trained on ImageNet. They are kept where it keeps them, under `$TORCH_HOME`."""

    IMAGENET1K_V1 = "https://download.pytorch.org/models/resnet18-f37072fd.pth"
    DEFAULT = IMAGENET1K_V1

    @property
    def url(self) -> str:
        return str(self.value)

    def transforms(self, *, crop_size: int = 224, resize_size: int = 256) -> nn.Module:
        """The transform that makes a picture into the input that these weights expect."""
        return _Preprocessing(crop_size, resize_size)

    def get_state_dict(self, progress: bool = True) -> dict[str, Tensor]:
        """The weights, downloaded on first use."""
        home = os.environ.get("TORCH_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "torch")
        path = Path(home, "hub", "checkpoints", self.url.rpartition("/")[2]).expanduser()
        checksum = path.stem.rpartition("-")[2]  # the name ends in the start of the file's SHA-256
        _files.download([self.url], path, checksum, "sha256", progress)
        state: dict[str, Tensor] = minitorch.load(path, map_location="cpu", weights_only=True)
        return state


def resnet18(
    *,
    weights: ResNet18_Weights | str | bool | None = None,
    progress: bool = True,
    pretrained: bool | None = None,
    **kwargs: Any,
) -> ResNet:
    """A ResNet of 18 layers: random, or with `weights="DEFAULT"`. Other keywords are `ResNet`'s."""
    weights = weights if pretrained is None else pretrained
    if isinstance(weights, bool):
        warnings.warn("pretrained= and weights=True are deprecated: use weights='DEFAULT'", stacklevel=2)
        weights = "DEFAULT" if weights else None
    if isinstance(weights, str):
        weights = ResNet18_Weights[weights.removeprefix("ResNet18_Weights.")]
    if not isinstance(weights, ResNet18_Weights | None):
        raise TypeError(f"Invalid Weight class: weights is a ResNet18_Weights or its name, not {weights!r}")
    if weights is not None and kwargs.get("num_classes", 1000) != 1000:
        raise ValueError("These weights have num_classes=1000. Load them first, and then replace `model.fc`.")
    model = ResNet(BasicBlock, [2, 2, 2, 2], **kwargs)
    if weights is not None:
        model.load_state_dict(weights.get_state_dict(progress))
    return model
