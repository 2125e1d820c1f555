"""Real torchvision, and pictures to try both libraries on."""

import numpy as np
import pytest
import torch
from PIL import Image

import minitorch


def import_torchvision():
    """Beside a CPU build of torch its C++ ops do not load, and the import needs two of them declared."""
    try:
        return pytest.importorskip("torchvision")
    except RuntimeError:
        for name in "nms", "qnms":
            schema = "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor"
            torch.library.define(f"torchvision::{name}", schema)
        return pytest.importorskip("torchvision")


torchvision = import_torchvision()


def picture(mode="RGB", height=19, width=26, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 4), np.uint8)
    pixels[:3, :3, :3] = pixels[:3, :3, :1]  # some greys, which have no hue
    image = Image.fromarray(pixels)
    return image if mode == "RGBA" else image.convert("RGB").convert(mode)


def assert_same(ours, theirs, atol=0):
    """Two Pillow images, or a tensor of each library."""
    if isinstance(theirs, Image.Image):
        assert (ours.mode, ours.size, ours.getpalette()) == (theirs.mode, theirs.size, theirs.getpalette())
        ours, theirs = np.asarray(ours), np.asarray(theirs)
    else:
        assert isinstance(ours, minitorch.Tensor)
        ours, theirs = ours.detach().cpu().numpy(), theirs.detach().cpu().numpy()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours.astype(float), theirs.astype(float), rtol=0, atol=atol)
