"""Say what a file is, when it is not a checkpoint."""

from __future__ import annotations

import pickle

__all__ = ["damaged", "refuse_other_formats"]

_SIGNATURES = {
    b"\x1f\x8b": "compressed with gzip. Decompress it first",
    b"BZh": "compressed with bzip2. Decompress it first",
    b"\xfd7zXZ": "compressed with xz. Decompress it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Decompress it first",
    b"7z\xbc\xaf": "a 7z archive. Unpack it first",
    b"Rar!": "a RAR archive. Unpack it first",
    b"\x93NUMPY": "a NumPy array. Read it with numpy.load",
    b"\x89HDF": "an HDF5 file. Read it with h5py",
    b"GGUF": "a GGUF model",
    b"version https://git-lfs": "a Git LFS pointer to the real file. Fetch that with `git lfs pull`",
    b"/annex/objects/": "a git-annex pointer to the real file. Fetch that with `git annex get`",
}


def damaged(detail: object) -> RuntimeError:
    """The error for a checkpoint that is not as it was written."""
    return RuntimeError(f"The checkpoint is truncated or corrupted ({detail}). Copy or download it again.")


def refuse_other_formats(head: bytes) -> None:
    """Raise unless a file that begins with these bytes (512 are enough) may be a pickle."""
    if not head:
        raise EOFError("Ran out of input: the file is empty, or is already read to its end (call seek(0)).")
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if head[8:10] == b'{"' and head[4:8] == bytes(4):
        kind = "a safetensors file. Read it with the safetensors package"
    elif head[257:262] == b"ustar":
        kind = "a tar archive. Unpack it first"
    elif head.startswith((pickle.PROTO, b"L119547037146038801333356")):  # or torch's mark, in protocol 0 or 1
        return
    elif text.startswith(b"<"):
        kind = "an HTML or XML page, probably saved by a download that failed. Download it again"
    else:
        known = (kind for signature, kind in _SIGNATURES.items() if text.startswith(signature))
        kind = next(known, f"corrupted, or of some other kind: it begins with {head[:24]!r}")
    raise pickle.UnpicklingError(f"This is not a checkpoint. The file is {kind}.")
