"""Tiny data sets in the real formats, and classes of either library that take them for the real ones."""

import gzip
import hashlib
import io
import pickle
import struct
import tarfile

import numpy as np

CIFAR_FOLDER = "cifar-10-batches-py"


def md5(content):
    return hashlib.md5(content).hexdigest()


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def mnist_files():
    rng, files = np.random.default_rng(0), {}
    for part, count in ("train", 6), ("t10k", 3):
        files[f"{part}-images-idx3-ubyte"] = idx(rng.integers(0, 256, (count, 28, 28), np.uint8))
        files[f"{part}-labels-idx1-ubyte"] = idx(rng.integers(0, 10, count, np.uint8))
    return files


def zipped(files):
    return {f"{name}.gz": gzip.compress(content, mtime=0) for name, content in files.items()}


def mnist_class(base, archives, *mirrors):
    resources = [(name, md5(content)) for name, content in archives.items()]
    return type(base.__name__, (base,), {"mirrors": list(mirrors), "resources": resources})


class Python2Pickler(pickle._Pickler):
    """CIFAR's files come from Python 2, which wrote text and bytes alike."""

    def save_string(self, value):
        data = value.encode("latin1") if isinstance(value, str) else value
        self.write(pickle.BINSTRING + struct.pack("<i", len(data)) + data)

    dispatch = {**pickle._Pickler.dispatch, str: save_string, bytes: save_string}


def python2_pickle(value):
    file = io.BytesIO()
    Python2Pickler(file, protocol=2).dump(value)
    return file.getvalue().replace(b"cnumpy._core.", b"cnumpy.core.")


def cifar_batch(seed=0, count=2, labels="labels"):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (count, 3072), np.uint8)
    return {"batch_label": "a batch", labels: rng.integers(0, 3, count).tolist(), "data": pixels}


def cifar_files(base, dump=python2_pickle):
    labels = base.meta["key"].replace("_names", "s")
    names = [name for name, _ in base.train_list + base.test_list]
    files = {name: dump(cifar_batch(seed, labels=labels)) for seed, name in enumerate(names)}
    return files | {base.meta["filename"]: dump({base.meta["key"]: ["cat", "dog", "frog"]})}


def cifar_class(base, files, url=None, archive=b""):
    attributes = {
        part: [[name, md5(files[name])] for name, _ in getattr(base, part)]
        for part in ("train_list", "test_list")
    }
    meta = {**base.meta, "md5": md5(files[base.meta["filename"]])}
    return type(base.__name__, (base,), {**attributes, "meta": meta, "url": url, "tgz_md5": md5(archive)})


def tar(files, folder=CIFAR_FOLDER, first=()):
    """A .tar.gz of the files, after the empty members `first`."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for member in first:
            archive.addfile(member)
        for name, content in files.items():
            member = tarfile.TarInfo(f"{folder}/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return gzip.compress(buffer.getvalue(), mtime=0)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
