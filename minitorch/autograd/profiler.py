"""The older face of `minitorch.profiler`, like `torch.autograd.profiler`."""

from __future__ import annotations

from typing import Any

from minitorch import profiler
from minitorch.profiler import ProfilerActivity, record_function
from minitorch.profiler.events import EventList, FunctionEvent

__all__ = ["profile", "record_function"]


class profile(profiler.profile):
    """Record every op in a `with` block. Disabled, it records nothing and the block's `as` gets None."""

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
        use_cpu: bool = True,
        experimental_config: None = None,
        acc_events: bool = False,
        custom_trace_id_callback: None = None,
        post_processing_timeout_s: float | None = None,
        activity_filters: None = None,
    ) -> None:
        if activity_filters:
            raise NotImplementedError("activity_filters is not supported; filter function_events afterwards")
        super().__init__(
            activities=[ProfilerActivity.CUDA if use_cuda or use_device == "cuda" else ProfilerActivity.CPU],
            record_shapes=record_shapes,
            profile_memory=profile_memory,
            with_stack=with_stack,
            with_flops=with_flops,
            experimental_config=experimental_config,
            acc_events=acc_events,
            custom_trace_id_callback=custom_trace_id_callback,
        )
        self.enabled = enabled

    def __enter__(self) -> Any:
        return super().__enter__() if self.enabled else None

    @property
    def function_events(self) -> EventList:
        """Every event."""
        return self.events()

    @property
    def self_cpu_time_total(self) -> float:
        """All the time that was measured, in microseconds."""
        return self.events().self_cpu_time_total

    def table(self, *args: Any, **kwargs: Any) -> str:
        """A row for each event. See `EventList.table`."""
        return self.events().table(*args, **kwargs)

    def total_average(self) -> FunctionEvent:
        """The sum of all the events."""
        return self.events().total_average()

    def __str__(self) -> str:
        return self.table()
