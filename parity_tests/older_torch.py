"""Where torch 2.11 is not the torch 2.13 that minitorch mirrors. With 2.13, nothing here has any effect.

Machines with a GPU often come with a torch of their own, and the suite should run with that one.
"""

import re

import pytest
import torch

from minitorch.testing import KnownDifference

IS_OLDER = torch.__version__ < "2.13"


def needs_current_torch(reason):
    return pytest.mark.skipif(IS_OLDER, reason=f"torch {torch.__version__} {reason}")


def print_the_bias_of_norms(patch):
    """Have torch's norms show `bias=`, since a trial of a layer ends if the two reprs differ."""
    if not IS_OLDER:
        return
    for kind in torch.nn.LayerNorm, torch.nn.GroupNorm, torch.nn.modules.batchnorm._NormBase:

        def extra_repr(self, original=kind.extra_repr):
            return re.sub(r"affine=\w+", rf"\g<0>, bias={self.bias is not None}", original(self))

        patch.setattr(kind, "extra_repr", extra_repr)


def without_the_bias_of_norms(text):
    """For what a script has printed, since the patch above does not reach another process."""
    return re.sub(r"(affine=\w+), bias=\w+", r"\1", text) if IS_OLDER else text


_CHANGED_SINCE = [
    KnownDifference(
        "rand randn rand_like randn_like normal Tensor.uniform_ Tensor.normal_ nn.Lazy*",
        "An older torch draws other 16-bit floats from a seed.",
        ("values",),
        lambda m: m.expected.precision in ("float16", "bfloat16"),
    ),
    KnownDifference(
        "nn.*BatchNorm* nn.InstanceNorm* nn.GroupNorm",
        "In an older torch these norms take no `bias`.",
        ("exception", "exception type"),
        lambda m: "unexpected keyword argument 'bias'" in str(m.expected),
    ),
    KnownDifference(
        "nn.functional.interpolate",
        "An older torch has no Lanczos filter.",
        ("exception", "exception type"),
        lambda m: m.trial.call.kwargs.get("mode") == "lanczos",
    ),
    KnownDifference(
        "trace",
        "In an older torch the gradient of a tall matrix's trace runs on past the diagonal's end.",
        ("gradient", "second derivative"),
        lambda m: (shape := m.trial.tensors[0].shape)[0] > shape[1] + 1,
    ),
]
DIFFERENCES = _CHANGED_SINCE if IS_OLDER else []
