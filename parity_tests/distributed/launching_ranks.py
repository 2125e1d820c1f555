"""Starting real ranks on this machine, with no network, and making sure that none is left running."""

import contextlib
import functools
import os
import pickle
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = Path(sysconfig.get_path("scripts"))
# MPICH's launcher for one machine. The usual one would listen on a port for ranks elsewhere.
MPIEXEC = str(SCRIPTS / "mpiexec.gforker")
LAUNCHER = [sys.executable, "-m", "minitorch.distributed.run"]
TIMEOUT = 300  # a hang must fail the test; a busy machine must not

needs_mpi = pytest.mark.skipif(not os.path.exists(MPIEXEC), reason="needs the extra `distributed`")


def environment(**more):
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    local = {"MPIEXEC": MPIEXEC, "UCX_TLS": "self,sm", "FI_PROVIDER": "shm"}
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return (
        os.environ
        | local
        | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": path, "OMP_NUM_THREADS": "1"}
        | more
    )


@contextlib.contextmanager
def started(command, cwd=None, **variables):
    process = subprocess.Popen(
        [str(part) for part in command],
        cwd=cwd,
        env=environment(**variables),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    )
    with process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def finished(process):
    """Its pipes close only when every rank has ended, so this also shows that none lingers."""
    out, err = process.communicate(timeout=TIMEOUT)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*command, cwd=None, **variables):
    with started(command, cwd, **variables) as process:
        return finished(process)


def results(library, size, device, *modules):
    """For each rank, the outcome of each check in these files. See `each_rank.py`."""
    if isinstance(found := _results_or_failure(library, size, device, *modules), Exception):
        raise found
    return found


@functools.cache
def _results_or_failure(*job):
    try:
        return _results(*job)
    except (AssertionError, subprocess.TimeoutExpired) as error:  # or every test would start the job again
        return error


def _results(library, size, device, *modules):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        script = [Path(__file__).with_name("each_rank.py"), folder, device, *modules]
        if library == "minitorch":
            ended = [run(*LAUNCHER, "--nproc-per-node", size, *script)]
        else:
            ranks = [
                stack.enter_context(started([sys.executable, *script], RANK=str(rank), WORLD_SIZE=str(size)))
                for rank in range(size)
            ]
            ended = [finished(rank) for rank in ranks]
        for each in ended:
            assert each.returncode == 0, each.stdout + each.stderr
        return [pickle.loads(Path(folder, f"{rank}.pickle").read_bytes()) for rank in range(size)]
