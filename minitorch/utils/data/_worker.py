"""The life of a loader's worker process. `_worker_pool.py` is the other end of its pipe.

A pipe holds little, and a write blocks until the other side reads. If both sides wrote at once, each would
wait for the other for ever. So the worker reads and writes on threads of their own:

    pipe --> listening thread --> tasks --> main thread --> replies --> sending thread --> pipe

A task is a pickle of (epoch, indices). Each gets one reply, in order: a pickle of (Reply, payload).
"""

from __future__ import annotations

import contextlib
import copy
import enum
import functools
import io
import multiprocessing
import os
import pickle
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import ForkingPickler
from queue import SimpleQueue
from typing import Any

import numpy as np

import minitorch
from minitorch import Tensor, UntypedStorage
from minitorch.utils.data import _worker_info
from minitorch.utils.data._fetch import Fetcher
from minitorch.utils.data.dataset import IterableDataset

GRACE_SECONDS = 2.0  # for a worker that is no longer wanted to finish the batch in hand
STOP = b""  # every other message is a pickle


class Reply(enum.Enum):
    """What a reply's payload is."""

    BATCH = enum.auto()
    ERROR = enum.auto()  # the payload is a function that builds the exception
    END_OF_STREAM = enum.auto()


@dataclass
class Job:
    """The user's part of a worker: the dataset inside its fetcher, and `worker_init_fn`."""

    fetcher: Fetcher
    init_fn: Callable[[int], object] | None


class _JobPickler(ForkingPickler):
    def reducer_override(self, value: Any) -> Any:
        """A dataset's tensors are shared with the workers. Those on a GPU cannot be, and are copied."""
        on_gpu = isinstance(value, UntypedStorage) and value.device.type == "cuda"
        return value.__reduce__() if on_gpu else NotImplemented


class Parcel:
    """Carries the job to a new process. A forked process finds it inside; for any other it is sent after.

    Locks and shared values can be pickled only while a process starts, so that is when the job is pickled.
    But `Process.start` hangs on large arguments if the child dies early, as it does when the script lacks
    `if __name__ == "__main__":`. So the parcel arrives empty, and `contents` follows through the pipe.
    """

    def __init__(self, job: Job | None) -> None:
        self.job = job
        self.contents: bytes | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        _JobPickler(file := io.BytesIO()).dump(self.job)
        self.contents = file.getvalue()
        return Parcel, (None,)


def work(pipe: Connection, parcel: Parcel, worker_id: int, num_workers: int, base_seed: int) -> None:
    """The main function of a worker process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches every process; the parent decides
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # a handler of the parent's is not meant for us
    tasks: SimpleQueue[bytes] = SimpleQueue()
    replies: SimpleQueue[bytes] = SimpleQueue()
    stopped = threading.Event()
    threading.Thread(target=_listen, args=(pipe, tasks, stopped), daemon=True).start()
    threading.Thread(target=_send, args=(pipe, replies), daemon=True).start()

    def messages() -> Iterator[bytes]:
        while (message := tasks.get()) != STOP and not stopped.is_set():
            yield message

    try:
        job = parcel.job or pickle.loads(tasks.get())
        minitorch.set_num_threads(1)  # the workers share the cores with each other, and with the training
        _seed_everything(base_seed, worker_id)
        seed = base_seed + worker_id
        _worker_info.current = _worker_info.WorkerInfo(worker_id, num_workers, seed, job.fetcher.dataset)
        if job.init_fn is not None:
            job.init_fn(worker_id)
    except Exception as error:
        for _ in messages():
            replies.put(_error_reply(error, worker_id))
        return

    current_epoch = None
    for message in messages():
        try:
            epoch, indices = pickle.loads(message)
            if epoch != current_epoch:
                job.fetcher.start_epoch()
                current_epoch = epoch
            replies.put(pickled(Reply.BATCH, job.fetcher.fetch(indices)))
        except Exception as error:
            ended = isinstance(error, StopIteration) and isinstance(job.fetcher.dataset, IterableDataset)
            replies.put(pickled(Reply.END_OF_STREAM, None) if ended else _error_reply(error, worker_id))


def _listen(pipe: Connection, tasks: SimpleQueue[bytes], stopped: threading.Event) -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    # A process that joblib starts has no sentinel for its parent.
    watched: list[Connection | int] = [pipe] if parent.sentinel is None else [pipe, parent.sentinel]
    with contextlib.suppress(EOFError, OSError):
        while parent.sentinel not in wait(watched) and (message := pipe.recv_bytes()) != STOP:
            tasks.put(message)
    stopped.set()
    tasks.put(STOP)
    time.sleep(GRACE_SECONDS)
    os._exit(0)  # the dataset is stuck, and the parent may not be there to kill us


def _send(pipe: Connection, replies: SimpleQueue[bytes]) -> None:
    with contextlib.suppress(OSError):  # the parent has hung up
        while True:
            pipe.send_bytes(replies.get())


def _seed_everything(base_seed: int, worker_id: int) -> None:
    """Give this worker torch's seeds. Forked workers would otherwise all make the same "random" choices."""
    minitorch.manual_seed(base_seed + worker_id)
    random.seed(base_seed + worker_id)
    # NumPy gets a hash: it has the same algorithm as `random`, so the same seed would give the same numbers.
    high, low = divmod(base_seed, 2**32)
    np.random.seed(np.random.SeedSequence([worker_id, low, high, 0]).generate_state(4))


class _CompactPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A tensor is pickled with its whole storage, which for a row of the dataset is the dataset."""
        if type(value) is Tensor and value.numel() * value.element_size() < value.untyped_storage().nbytes():
            return (
                value.detach()
                .clone()
                .requires_grad_(value.requires_grad)
                .__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            )
        return NotImplemented


def pickled(*message: Any) -> bytes:
    file = io.BytesIO()
    _CompactPickler(file, pickle.HIGHEST_PROTOCOL).dump(message)
    return file.getvalue()


class _Verbatim(str):
    """KeyError shows the repr of its argument, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


def _error_reply(error: Exception, worker_id: int) -> bytes:
    """A traceback cannot be pickled, so it travels as the text of a new exception of the same type."""
    kind = type(error)
    where = f"Caught {kind.__name__} in DataLoader worker process {worker_id}."
    text = _Verbatim(f"{where}\nOriginal {''.join(traceback.format_exception(error))}")
    recipes = [
        functools.partial(kind, text),
        # For a type whose constructor takes something other than a message:
        functools.partial(_copy_with_note, error, text),
        functools.partial(_without_constructor, kind, text, vars(error)),
        # For a type that the parent cannot find by name, its nearest base; Exception always works.
        *(functools.partial(base, text) for base in kind.__mro__[1:] if issubclass(base, Exception)),
    ]
    return pickled(Reply.ERROR, next(filter(_survives_the_trip, recipes)))


def _survives_the_trip(recipe: Callable[[], Exception]) -> bool:
    try:
        pickle.loads(pickle.dumps(recipe))()
    except Exception:
        return False
    return True


def _copy_with_note(original: Exception, text: str) -> Exception:
    # Raising the original would make a cycle (recipe, error, frame, recipe) that kept the workers alive.
    error = copy.copy(original)
    error.add_note(text)
    return error


def _without_constructor(kind: type[Exception], text: str, attributes: dict[str, Any]) -> Exception:
    error = kind.__new__(kind, text)
    vars(error).update(attributes)
    if text not in str(error):
        error.add_note(text)
    return error
