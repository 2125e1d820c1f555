"""Every mismatch that the records are allowed to find, each with its reason.

An entry excuses some aspects of some ops under one condition. All else about those ops is still compared.
"""

import numpy as np

from minitorch.testing import KnownDifference, TorchLike

KNOWN_DIFFERENCES = []


def known(names, reason, aspects, when=lambda mismatch: True):
    KNOWN_DIFFERENCES.append(KnownDifference(names, reason, aspects, when))


def torch_says(*phrases):
    """Torch raises with one of these phrases, and minitorch does not raise."""
    return lambda m: (
        isinstance(m.expected, Exception) and any(phrase in str(m.expected) for phrase in phrases)
    )


def we_say(*phrases):
    return lambda m: isinstance(m.actual, Exception) and any(phrase in str(m.actual) for phrase in phrases)


def has_empty_argument(m):
    return any(0 in spec.shape for spec in m.trial.tensors)


def has_out(m):
    return "out" in m.trial.call.kwargs


def has_strided_argument(m):
    return not all(spec.is_plain for spec in m.trial.tensors)


# Tensor ops: minitorch answers where torch refuses.
known(
    "arange linspace pow addcmul trace median topk",
    "Torch has no bool kernel for these; minitorch computes the answer.",
    ("exception",),
    torch_says("not implemented for 'Bool'", "does not support bool"),
)
known(
    "*_like var std median",
    "Torch takes out= in only some of these ops' signatures; minitorch takes it in all.",
    ("exception", "exception type"),
    lambda m: has_out(m) and isinstance(m.expected, TypeError),
)
known(
    "norm",
    "Torch's default norm refuses more than two dimensions; minitorch treats them as one vector.",
    ("exception",),
    torch_says("must be a 2-tuple"),
)
known(
    "pow Tensor.__rpow__ atan2 addcdiv",
    "Torch's backward fails on a bool or integer operand; minitorch gives the gradient.",
    ("exception",),
    lambda m: m.label != "the call" and torch_says("INTERNAL ASSERT", "on a bool tensor", "can't be cast")(m),
)
known(
    "atan2",
    "Torch's gradient is wrong for a uint8 operand, which it negates before promoting it.",
    ("gradient",),
    lambda m: any(spec.dtype == "uint8" for spec in m.trial.tensors),
)

# Tensor ops: minitorch refuses where torch answers, or raises another type.
known(
    "Tensor.__setitem__ index_put index_fill masked_fill tril Tensor.tril",
    "Minitorch refuses to write into an expanded tensor; torch lets these ops do so.",
    ("exception", "exception type"),
    we_say("refers to a single memory location"),
)
known(
    "eq ne lt le gt ge logical_*",
    "An in-place comparison is not recorded, and refuses to overwrite a tensor that requires grad.",
    ("exception", "requires_grad"),
    lambda m: m.trial.with_grad and m.trial.written,
)
known(
    "matmul mm bmm mv addmm softmax log_softmax div floor_divide remainder fmod index_add",
    "Minitorch checks dtypes, divisors and indices even if there are no elements; torch returns first.",
    ("exception",),
    lambda m: has_empty_argument(m) and we_say("not implemented for", "ZeroDivisionError", "out of range")(m),
)
known(
    "index_select index_add index_fill",
    "An index out of range is always an IndexError; in torch the type depends on the kernel that meets it.",
    ("exception type",),
    lambda m: isinstance(m.actual, IndexError) and we_say("index out of range")(m),
)

# Tensor ops: layouts and versions.
known(
    "Tensor.__getitem__",
    "Advanced indexing gives a contiguous result; torch keeps the order of a permuted input's dimensions.",
    ("strides",),
    lambda m: has_strided_argument(m) and m.trial.observe(TorchLike("torch"))["result", "aliasing"] == "new",
)
known(
    "pow Tensor.__rpow__",
    "A number raised to a tensor has the tensor's layout, like other pointwise ops; torch's is contiguous.",
    ("strides",),
    lambda m: (
        len(m.trial.tensors) == 1 and (m.trial.call.args[0] not in m.trial.tensors or "rpow" in m.trial.path)
    ),
)
known(
    "Tensor.contiguous Tensor.to",
    "An empty tensor is contiguous in every memory format.",
    ("aliasing", "type", "strides"),
    lambda m: has_empty_argument(m) and "memory_format" in m.trial.call.kwargs,
)
known(
    "Tensor.to",
    "`to(memory_format=...)` copies a tensor that has gaps; torch returns it as it is if its order fits.",
    ("aliasing", "strides"),
    lambda m: has_strided_argument(m) and "memory_format" in m.trial.call.kwargs,
)
known(
    "*",
    "Writing to out= always adds one to its version; torch adds one for each step that it takes.",
    ("version",),
    lambda m: has_out(m) and m.actual == 1,
)
known(
    "matmul", "out= keeps its strides; torch resizes it for a vector times a matrix.", ("strides",), has_out
)

# Tensor ops: derivatives of results that are NaN.
known(
    "mean var std",
    "With no degrees of freedom the result is NaN, and so are its derivatives; torch gives 0 for some.",
    ("gradient", "second derivative"),
    lambda m: not np.isfinite(m.trial.observe(TorchLike("torch"))["result", "values"].array).all(),
)
known(
    "norm linalg.norm",
    "When a norm is NaN or infinite, which elements of its gradient are NaN depends on the formula.",
    ("gradient",),
    lambda m: not np.isfinite(m.trial.numbers()[: m.trial.tensors[0].values.size]).all(),
)
