"""The parts of PyTorch that minitorch leaves out, so that reaching for one says so by name."""

__all__ = ["describe_missing", "missing_attribute"]

# What the part is called, what to do without it, and the names that lead to it.
_PARTS = [
    ("TorchScript", "Run the model as ordinary Python", "jit ScriptModule ScriptFunction"),
    ("Apple's MPS back end", "Use the device 'cpu' or 'cuda'", "mps"),
    ("accelerators other than CUDA", "Use the device 'cpu' or 'cuda'", "xpu mtia"),
    (
        "complex tensors",
        "Keep the real and imaginary parts in two tensors, or use NumPy",
        "complex complex32 complex64 complex128 chalf cfloat cdouble polar view_as_complex view_as_real "
        "imag angle fft stft istft ComplexFloatStorage ComplexDoubleStorage",
    ),
    (
        "sparse tensors",
        "Use dense tensors",
        "sparse sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc sparse_coo_tensor sparse_csr_tensor "
        "sparse_csc_tensor sparse_bsr_tensor sparse_bsc_tensor sparse_compressed_tensor smm hspmm "
        "to_sparse to_sparse_coo to_sparse_csr to_sparse_csc coalesce _rebuild_sparse_tensor",
    ),
    (
        "quantized tensors",
        "Use floating-point tensors",
        "ao quantization quantized quantize_per_tensor quantize_per_channel dequantize qint8 quint8 qint32 "
        "QInt8Storage QUInt8Storage QInt32Storage _rebuild_qtensor",
    ),
    (
        "8-bit floats and unsigned integers wider than a byte",
        "Use bfloat16, or a signed integer type",
        "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint16 uint32 uint64",
    ),
    ("nested or masked tensors", "Pad, and pass a mask", "nested masked jagged _rebuild_nested_tensor"),
    ("the meta device", "Use the device 'cpu'", "_rebuild_meta_tensor_no_storage"),
    ("torch.fx and the compiler's internals", "Run the model as ordinary Python", "fx _dynamo _inductor"),
    ("torch.hub", "Download the file yourself, and open it with `load`", "hub model_zoo"),
    ("the TensorBoard writer", "Use the package tensorboardX", "tensorboard"),
    (
        "torch's C++ interface",
        "Code that is compiled against torch needs real torch",
        "_C classes library cpp_extension",
    ),
]
_REASONS = {
    name: f"minitorch does not have {part}. {advice}."
    for part, advice, names in _PARTS
    for name in names.split()
}


def describe_missing(path: str) -> str | None:
    """Say which left-out part a dotted name like `torch.jit.script` belongs to, if it belongs to one."""
    return next((_REASONS[name] for name in path.split(".")[1:] if name in _REASONS), None)


def missing_attribute(module_name: str, name: str) -> AttributeError:
    """The error for a module's `__getattr__` to raise."""
    message = f"module {module_name!r} has no attribute {name!r}"
    reason = describe_missing(f"{module_name}.{name}")
    return AttributeError(f"{message}: {reason}" if reason else message)
