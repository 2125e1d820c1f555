"""`profile`, and the schedule of the steps that it records, like `torch.profiler.profiler`."""

from __future__ import annotations

import enum
import functools
import os
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from minitorch import cuda
from minitorch.profiler.events import EventList
from minitorch.profiler.recorder import MemorySample, Recorder, record_function

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """Whose time to measure. The CPU's always is."""

    CPU = 0
    XPU = 1
    CUDA = 2


class ProfilerAction(enum.Enum):
    """What to do during one step."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


def supported_activities() -> set[ProfilerActivity]:
    """What can be measured on this machine."""
    return {ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if cuda.is_available() else [])}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, go round `repeat` times (0 is for ever): wait, warm up, then record."""
    if min(wait, warmup, repeat, skip_first) < 0 or active < 1:
        raise AssertionError("Invalid profiler schedule arguments: none may be negative, nor `active` zero")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < wait + warmup + active - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


class profile:
    """Record every op in a `with` block, forward and backward. Then print `key_averages().table()`.

    With a `schedule`, call `step()` after each iteration; `on_trace_ready(profile)` ends each cycle.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        experimental_config: None = None,
        execution_trace_observer: None = None,
        acc_events: bool = False,
        use_cuda: bool | None = None,
        custom_trace_id_callback: None = None,
        post_processing_timeout_s: float | None = None,
    ) -> None:
        if experimental_config or execution_trace_observer or custom_trace_id_callback:
            raise NotImplementedError(
                "experimental_config, execution_trace_observer and custom_trace_id_callback are not supported"
            )
        self.activities = supported_activities() if activities is None else set(activities)
        if ProfilerActivity.CUDA in self.activities and not cuda.is_available():
            warnings.warn("CUDA is not available, so only the CPU is profiled", stacklevel=2)
        self._new_recorder = functools.partial(
            Recorder,
            time_gpu=ProfilerActivity.CUDA in self.activities or bool(use_cuda),
            shapes=record_shapes or with_flops,
            memory=profile_memory,
            stack=with_stack,
            flops=with_flops,
        )
        self.schedule, self.on_trace_ready, self.acc_events = schedule, on_trace_ready, acc_events
        self.step_num = 0
        self.current_action = ProfilerAction.NONE
        self._running: Recorder | None = None
        self._finished: list[Recorder] = []
        self._step_block: record_function | None = None

    def start(self) -> None:
        """Begin, as entering the `with` block does."""
        self.current_action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if self.current_action in (ProfilerAction.NONE, ProfilerAction.WARMUP):
            self._finish_cycle()
            return
        self._running = self._running or self._new_recorder().__enter__()
        if self.schedule:
            self._step_block = record_function("ProfilerStep*").__enter__()

    def step(self) -> None:
        """Say that an iteration of the loop has ended."""
        self._close_step()
        self.step_num += 1
        if self.current_action is ProfilerAction.RECORD_AND_SAVE:
            self._finish_cycle()
        self.start()

    def stop(self) -> None:
        """End, as leaving the `with` block does."""
        self._close_step()
        self._finish_cycle()

    def _close_step(self) -> None:
        if self._step_block is not None:
            self._step_block.__exit__()
            self._step_block = None

    def _finish_cycle(self) -> None:
        recorder, self._running = self._running, None
        if recorder is not None:
            recorder.__exit__()
            self._finished = [*self._finished, recorder] if self.acc_events else [recorder]
            if self.on_trace_ready is not None:
                self.on_trace_ready(self)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _latest(self) -> Recorder:
        if not self._finished:
            raise AssertionError(
                "Profiler must be initialized and finish a cycle: read results after the `with` block "
                "or in on_trace_ready, and with a schedule, call step() often enough to reach `active`"
            )
        return self._finished[-1]

    def events(self) -> EventList:
        """Every event of the last cycle, or with `acc_events`, of all of them."""
        earlier = [event for recorder in self._finished[:-1] for event in recorder.events]
        return EventList(earlier + self._latest().events)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
    ) -> EventList:
        """The events summed by name."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def memory_timeline(self) -> list[MemorySample]:
        """The live bytes after each allocation and release of the last cycle. This is not in torch."""
        if not self._latest().memory:
            raise ValueError("a memory timeline needs profile(profile_memory=True)")
        return self._latest().timeline

    def export_chrome_trace(self, path: str | os.PathLike[str], use_python_export: bool = False) -> None:
        """Write the last cycle as JSON, to open in Perfetto or chrome://tracing."""
        self._latest().events.export_chrome_trace(path)


def tensorboard_trace_handler(
    dir_name: str, worker_name: str | None = None, use_gzip: bool = False, use_python_export: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's Chrome trace into a folder."""

    def write(finished: profile) -> None:
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json{'.gz' * use_gzip}"
        finished.export_chrome_trace(Path(dir_name, name))

    return write
