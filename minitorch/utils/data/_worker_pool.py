"""A loader's worker processes, as the main process sees them. `_worker.py` is the other side.

The sampler stays here. Its lists of indices go to the workers in turn, each through its own pipe, and the
batches are read back in the same turns. That alone keeps them in order. For every batch taken, one more is
asked for, so the workers stay a fixed distance ahead.
"""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
import time
import weakref
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any

from minitorch.utils.data._fetch import Fetcher
from minitorch.utils.data._worker import GRACE_SECONDS, STOP, Job, Parcel, Reply, pickled, work

if TYPE_CHECKING:
    from minitorch.utils.data.dataloader import DataLoader


def start_context(choice: BaseContext | str | None) -> Any:
    """The multiprocessing context for a start method's name; None is the platform's default."""
    if isinstance(choice, BaseContext):
        return choice
    if choice is not None and not isinstance(choice, str):
        raise TypeError(f"multiprocessing_context must be a context or a start method's name, not {choice!r}")
    if choice is not None and choice not in (methods := multiprocessing.get_all_start_methods()):
        raise ValueError(f"multiprocessing_context must be a start method in {methods}, not {choice!r}")
    return multiprocessing.get_context(choice)


@dataclass(eq=False)
class Worker:
    process: BaseProcess
    pipe: Connection
    exhausted: bool = False  # its copy of a stream has ended, for this epoch

    def send(self, message: bytes) -> None:
        with contextlib.suppress(ConnectionError):  # a death is reported when its reply is awaited
            self.pipe.send_bytes(message)

    def receive(self, timeout: float | None) -> bytes | None:
        """The reply that has begun to arrive, or None if the worker stalls halfway through it."""
        start, alarm = time.monotonic(), threading.Timer(timeout or 0, self.kill)
        if timeout:
            alarm.start()  # a read has no timeout of its own, but ends when the other side dies
        try:
            return self.pipe.recv_bytes()
        except (EOFError, OSError):
            if timeout and time.monotonic() - start >= timeout:
                return None
            raise RuntimeError(self.obituary()) from None
        finally:
            alarm.cancel()

    def kill(self) -> None:
        """End the process, if it has not ended."""
        try:
            self.process.kill()
        except AttributeError:  # joblib's processes can only be terminated
            self.process.terminate()

    def obituary(self) -> str:
        self.process.join(GRACE_SECONDS)
        code = self.process.exitcode
        if code is not None and code < 0:
            cause = f"killed by signal {-code} ({signal.strsignal(-code)}), perhaps for lack of memory"
        else:
            cause = f'exit code {code}; does the script start its work under `if __name__ == "__main__":`?'
        return (
            f"DataLoader worker (pid {self.process.pid}) exited unexpectedly: {cause}\n"
            "With num_workers=0 the dataset runs in this process, where it is easier to debug."
        )


class WorkerPool:
    """Starts the workers. They end with the epoch (unless persistent), or when this object is dropped."""

    def __init__(self, loader: DataLoader[Any], fetcher: Fetcher, base_seed: int) -> None:
        if loader.prefetch_factor == 0:
            raise AssertionError("prefetch_factor must be greater than 0, or the workers would get no work")
        self._tasks_ahead = (loader.prefetch_factor or 2) * loader.num_workers
        self._timeout = loader.timeout or None
        self._in_order = loader.in_order
        self._persistent = loader.persistent_workers
        self._epoch = 0
        self._indices: Iterator[Any] = iter(())
        self._awaited: deque[Worker] = deque()  # who owes each reply, oldest first
        self._workers: list[Worker] = []
        self._close = weakref.finalize(self, _stop, self._workers, os.getpid())  # also runs at exit

        context = start_context(loader.multiprocessing_context)
        with self._killing_workers_on_failure():
            for worker_id in range(loader.num_workers):
                ours, theirs = context.Pipe()
                parcel = Parcel(Job(fetcher, loader.worker_init_fn))
                arguments = theirs, parcel, worker_id, loader.num_workers, base_seed
                process = context.Process(target=work, args=arguments, daemon=True)
                with theirs:  # once our copy is closed, the worker's death closes the pipe
                    process.start()
                self._workers.append(Worker(process, ours))
                if parcel.contents is not None:
                    self._workers[-1].send(parcel.contents)

    @property
    def closed(self) -> bool:
        return not self._close.alive

    def start_epoch(self, indices: Iterator[Any]) -> None:
        while self._awaited:  # left over from an epoch that was broken off
            self._receive()
        self._epoch += 1
        self._indices = indices
        self._turns = itertools.cycle(self._workers)
        for worker in self._workers:
            worker.exhausted = False
        for _ in range(self._tasks_ahead):
            self._ask_for_a_batch()

    def next_batch(self) -> Any:
        while self._awaited:
            worker, message = self._receive()
            kind, payload = pickle.loads(message)
            worker.exhausted |= kind is Reply.END_OF_STREAM
            self._ask_for_a_batch(None if self._in_order or worker.exhausted else worker)
            if kind is Reply.BATCH:
                return payload
            if kind is Reply.ERROR:
                raise payload()
        if not self._persistent:
            self._close()
        raise StopIteration

    def _ask_for_a_batch(self, worker: Worker | None = None) -> None:
        """Send the next indices, if there are any, to `worker` or else to the one whose turn it is."""
        if all(each.exhausted for each in self._workers):
            return
        try:
            indices = next(self._indices)  # and no loop, whose `iter` would make some samplers start again
        except StopIteration:
            return
        worker = worker or next(each for each in self._turns if not each.exhausted)
        message = pickled(self._epoch, indices)
        with self._killing_workers_on_failure():
            worker.send(message)
            self._awaited.append(worker)

    def _receive(self) -> tuple[Worker, bytes]:
        """Wait for the oldest reply (for any, if order does not matter), or for a worker to die."""
        if self.closed:
            raise RuntimeError("this DataLoader iterator has lost its workers; iterate over the loader again")
        candidates = [self._awaited[0]] if self._in_order else list(dict.fromkeys(self._awaited))
        with self._killing_workers_on_failure():
            sentinels = [worker.process.sentinel for worker in self._workers]
            ready = wait([*(worker.pipe for worker in candidates), *sentinels], self._timeout)
            for worker in self._workers:
                if worker.process.sentinel in ready:
                    raise RuntimeError(worker.obituary())
            for worker in candidates:
                if worker.pipe in ready:
                    if (message := worker.receive(self._timeout)) is None:
                        break
                    self._awaited.remove(worker)
                    return worker, message
        raise RuntimeError(f"DataLoader timed out after {self._timeout} seconds of waiting for a batch")

    @contextlib.contextmanager
    def _killing_workers_on_failure(self) -> Iterator[None]:
        """After a death or Ctrl-C a pipe may hold half a message, so the pool cannot go on."""
        try:
            yield
        except BaseException:
            for worker in self._workers:
                worker.kill()
            self._close()
            raise


def _stop(workers: list[Worker], owner_pid: int) -> None:
    """Ask the workers to stop, and kill those that do not."""
    if os.getpid() != owner_pid:  # a forked process has a copy of the pool, but they are not its workers
        return
    try:
        for worker in workers:
            worker.send(STOP)
        deadline = time.monotonic() + GRACE_SECONDS
        for worker in workers:
            worker.process.join(max(0.0, deadline - time.monotonic()))
    finally:
        for worker in workers:
            worker.kill()
            worker.process.join()
            worker.pipe.close()
        workers.clear()
