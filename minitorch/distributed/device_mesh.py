"""A process group together with a type of device: `torch.distributed.device_mesh`, in one dimension."""

from __future__ import annotations

from collections.abc import Sequence

import minitorch
from minitorch.distributed import groups, job

__all__ = ["DeviceMesh", "init_device_mesh"]


class DeviceMesh:
    """Tells `fully_shard` among which ranks to share the parameters, and where each keeps its slices."""

    ndim = 1

    def __init__(self, device_type: str, *, _group: groups.ProcessGroup) -> None:
        self.device_type, self._group = device_type, _group

    @staticmethod
    def from_group(group: groups.ProcessGroup, device_type: str) -> DeviceMesh:
        """The mesh of a group's ranks."""
        return DeviceMesh(device_type, _group=group)

    def get_group(self) -> groups.ProcessGroup:
        """The ranks."""
        return self._group

    def size(self) -> int:
        """How many there are."""
        return self._group.size()


def init_device_mesh(
    device_type: str, mesh_shape: Sequence[int], *, mesh_dim_names: Sequence[str] | None = None
) -> DeviceMesh:
    """The mesh of all ranks. If need be, this calls `init_process_group` and gives each rank a GPU."""
    if len(mesh_shape) != 1:
        raise NotImplementedError(f"A mesh has one dimension here, so its shape cannot be {mesh_shape}")
    if not groups.is_initialized():
        groups.init_process_group(world_size=mesh_shape[0])
        if device_type == "cuda":
            minitorch.cuda.set_device(job.join().local_rank % max(minitorch.cuda.device_count(), 1))
    if mesh_shape[0] != groups.get_world_size():
        raise RuntimeError(f"The mesh must hold all {groups.get_world_size()} ranks, not {mesh_shape[0]}")
    return DeviceMesh.from_group(groups.resolve(None), device_type)
