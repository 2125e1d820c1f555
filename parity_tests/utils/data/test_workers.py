"""The loader's worker processes: torch's order and seeds, and every way that they can go wrong."""

import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import traceback

import loader_datasets as datasets
import pytest
import torch
from loader_datasets import Apply, described

import minitorch
from minitorch.utils.data import DataLoader, TensorDataset, get_worker_info

# From Python 3.14 on, the list also has joblib's methods if an earlier test module has imported it.
METHODS = [each for each in multiprocessing.get_all_start_methods() if not each.startswith("loky")]
# The other start methods import the library afresh in every worker, so most of their tests are slow.
EVERY_METHOD = [
    pytest.param(method, marks=[] if method == "fork" else pytest.mark.slow) for method in METHODS
]
needs_fork = pytest.mark.skipif("fork" not in METHODS, reason="needs fork and POSIX signals")
pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:This process .* multi-threaded"
)


@pytest.fixture(autouse=True)
def no_process_is_left_behind():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@needs_fork
@pytest.mark.parametrize("method, persistent", [("fork", False), *((method, True) for method in METHODS)])
def test_order_and_seeds_are_torchs(method, persistent):
    def run(lib, method):
        lib.manual_seed(5)
        dataset = datasets.Noise(lib.__name__)
        options = {"worker_init_fn": dataset.greet, "persistent_workers": persistent}
        loader = lib.utils.data.DataLoader(
            dataset, 2, True, num_workers=2, multiprocessing_context=method, **options
        )
        return described([list(loader), next(iter(loader)), lib.rand(1)])

    assert run(minitorch, method) == run(torch, "fork")
    assert get_worker_info() is None


@needs_fork
@pytest.mark.parametrize(
    "batch_size, drop_last, persistent", [(None, False, False), (2, False, True), (2, True, False)]
)
def test_streams_of_unequal_length_interleave_as_in_torch(batch_size, drop_last, persistent):
    def run(lib):
        class Shards(lib.utils.data.IterableDataset):
            def __iter__(self):
                worker = lib.utils.data.get_worker_info().id
                return iter(range(100 * worker, 100 * worker + [9, 1, 4][worker]))

        options = {
            "drop_last": drop_last,
            "persistent_workers": persistent,
            "multiprocessing_context": "fork",
        }
        loader = lib.utils.data.DataLoader(Shards(), batch_size, num_workers=3, **options)
        return described([next(iter(loader)), list(loader), list(loader)])

    assert run(minitorch) == run(torch)


@pytest.mark.parametrize("persistent, processes", [(False, 4), (True, 2)])
def test_only_persistent_workers_outlive_an_epoch(persistent, processes):
    loader = DataLoader(Apply(datasets.process_id), None, num_workers=2, persistent_workers=persistent)
    assert len({*loader, *loader} - {os.getpid()}) == processes


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_workers_read_ahead_by_prefetch_factor_and_can_share_a_value(method):
    context, asked = multiprocessing.get_context(method), []
    dataset = datasets.Counting(context)
    sampler = (asked.append(i) or i for i in range(40))
    options = {"num_workers": 2, "prefetch_factor": 3, "multiprocessing_context": context}
    batches = iter(DataLoader(dataset, None, sampler=sampler, **options))
    assert len(asked) == 6
    assert (next(batches), len(asked)) == (0, 7)
    assert (list(batches), dataset.reads.value) == (list(range(1, 40)), 40)


@needs_fork
def test_out_of_order_batches_overtake_a_slow_one():
    released = multiprocessing.get_context("fork").Event()
    dataset = Apply(lambda index: index if index or released.wait(60) else None)
    batches = iter(DataLoader(dataset, None, num_workers=2, in_order=False, multiprocessing_context="fork"))
    early = [next(batches) for _ in range(6)]
    released.set()
    assert (early, list(batches)) == ([1, 3, 4, 5, 6, 7], [0, 2])


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_large_batches_and_large_lists_of_indices_do_not_deadlock(method):
    options = {"num_workers": 2, "multiprocessing_context": method, "timeout": 120}
    loader = DataLoader(Apply(datasets.four_megabytes), 1, **options)
    assert [batch[0, -1].item() for batch in loader] == list(range(8))
    loader = DataLoader(range(900_000), 100_000, collate_fn=tuple, **options)
    assert [batch[-1] for batch in loader] == list(range(99_999, 900_000, 100_000))


def test_a_row_travels_without_the_rest_of_its_dataset():
    rows = TensorDataset(minitorch.arange(400.0).view(100, 4).t())
    (row,) = next(iter(DataLoader(rows, None, num_workers=1)))
    assert row.tolist() == list(range(0, 400, 4))
    assert row.untyped_storage().nbytes() == 400
    assert row.add_(1)[0].item() == 1  # it is writable


@pytest.mark.parametrize(
    "function, kind, words",
    [
        (datasets.missing_key, KeyError, "KeyError: 'label'\n"),
        (datasets.bad_json, json.JSONDecodeError, "line 1 column 2"),
        (datasets.two_part_error, datasets.TwoPartError, "data.csv is bad at line 7"),
        (datasets.local_error, ValueError, "LocalError: unknown to the parent"),
    ],
)
def test_an_exception_arrives_with_its_type_and_traceback(function, kind, words):
    try:
        list(DataLoader(Apply(function), num_workers=1))
    except kind as error:
        report = "".join(traceback.format_exception_only(error))
    assert words in report
    assert "in DataLoader worker process 0" in report
    assert f"in {function.__name__}" in report


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_an_exception_in_worker_init_fn_arrives(method):
    with pytest.raises(KeyError, match="missing_key"):
        list(
            DataLoader(
                [1], num_workers=1, worker_init_fn=datasets.missing_key, multiprocessing_context=method
            )
        )


def test_a_batch_that_cannot_be_pickled_raises():
    with pytest.raises(TypeError, match="cannot pickle"):
        list(DataLoader(Apply(datasets.unpicklable), None, num_workers=1))


def test_a_dataset_that_cannot_be_pickled_raises_under_spawn():
    with pytest.raises(TypeError, match="cannot pickle"):
        iter(DataLoader([datasets.unpicklable(0)], num_workers=1, multiprocessing_context="spawn"))


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_a_killed_worker_raises_and_the_loader_can_start_again(method):
    dataset = Apply(datasets.killed_at_three)
    loader = DataLoader(dataset, None, num_workers=2, persistent_workers=True, multiprocessing_context=method)
    batches = iter(loader)
    with pytest.raises(RuntimeError, match=r"DataLoader worker \(pid \d+\) exited unexpectedly"):
        list(batches)
    with pytest.raises(RuntimeError, match="lost its workers"):
        next(batches)
    dataset.size = 3
    assert list(loader) == [0, 1, 2]


def test_timeout_raises_and_the_stuck_worker_is_ended():
    with pytest.raises(RuntimeError, match="timed out after 0.2 seconds"):
        list(DataLoader(Apply(datasets.stuck_after_zero), num_workers=1, timeout=0.2))


@needs_fork
def test_timeout_holds_when_a_worker_stalls_halfway_through_a_batch():
    options = {"num_workers": 1, "timeout": 0.2, "multiprocessing_context": "fork"}
    batches = iter(DataLoader(Apply(datasets.four_megabytes), **options))
    (worker,) = batches.pool._workers
    assert worker.pipe.poll(60)  # the batch has begun, and the pipe cannot hold all of it
    os.kill(worker.process.pid, signal.SIGSTOP)
    os.waitpid(worker.process.pid, os.WUNTRACED)  # until all its threads have stopped, one may go on sending
    with pytest.raises(RuntimeError, match="timed out after 0.2 seconds"):
        next(batches)


@needs_fork
def test_a_worker_does_not_inherit_the_locks_of_a_thread_that_trains():
    busy, done = threading.Event(), threading.Event()

    def train():
        with minitorch.tape.node._accumulating, minitorch._runtime.parallel._cores_taken:
            busy.set()
            done.wait()

    def collate(_):
        minitorch.ones((), requires_grad=True).backward()
        return sum(minitorch._runtime.parallel.in_shares(sum, [1, 2]))

    (trainer := threading.Thread(target=train)).start()
    try:
        busy.wait()
        options = {"num_workers": 1, "timeout": 60, "multiprocessing_context": "fork"}
        assert list(DataLoader([0], collate_fn=collate, **options)) == [3]
    finally:
        done.set()
        trainer.join()


@pytest.mark.parametrize("method", EVERY_METHOD)
def test_breaking_out_ends_the_workers_at_once(method):
    before = set(multiprocessing.active_children())
    for _ in DataLoader(Apply(datasets.four_megabytes), num_workers=2, multiprocessing_context=method):
        workers = set(multiprocessing.active_children()) - before
        break
    assert [worker.is_alive() for worker in workers] == [False, False]


def test_two_loaders_at_once():
    first, second = (iter(DataLoader(range(6), None, num_workers=2)) for _ in range(2))
    assert next(first) == next(second) == 0
    del first
    assert list(second) == [1, 2, 3, 4, 5]


def test_workers_feed_a_model_on_the_device(device):
    total = minitorch.zeros(1, device=device)  # CUDA is in use before the workers start
    for batch in DataLoader([1.0, 2.0, 3.0], num_workers=2, pin_memory=device == "cuda"):
        total += batch.to(device)
    assert total.item() == 6


SCRIPT = """
import sys, time
from minitorch.utils.data import DataLoader

class Stuck:
    def __len__(self):
        return 100

    def __getitem__(self, index):
        time.sleep(600 if index > 1 else 0)
        return index

if __name__ == "__main__":
    batches = iter(DataLoader(Stuck(), None, num_workers=2, multiprocessing_context=sys.argv[1]))
    print(next(batches), next(batches), flush=True)
    if sys.argv[2] != "exit":
        next(batches)
"""


@contextlib.contextmanager
def running(tmp_path, source, *arguments):
    """A script in a process group of its own, as a shell would start it."""
    (tmp_path / "train.py").write_text(source)
    environment = os.environ | {"PYTHONPATH": os.path.dirname(minitorch.__path__[0])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, tmp_path / "train.py", *arguments]
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            yield process
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


@needs_fork
@pytest.mark.parametrize("ending", ["ctrl-c", "exit", "killed"])
@pytest.mark.parametrize("method", EVERY_METHOD)
@pytest.mark.slow
def test_no_worker_outlives_the_script(method, ending, tmp_path):
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"  # even in a CI job
    with running(tmp_path, handler + SCRIPT, method, ending) as process:
        assert process.stdout.readline() == "0 1\n"
        if ending == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        elif ending == "killed":
            process.kill()
        _, errors = process.communicate(timeout=60)  # returns only when no process holds the pipes
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == (ending == "ctrl-c")


@needs_fork
def test_a_script_without_a_main_guard_fails_instead_of_hanging(tmp_path):
    source = (
        "from minitorch.utils.data import DataLoader\n"
        "list(DataLoader(bytes(2**22), num_workers=1, multiprocessing_context='spawn'))"
    )
    with running(tmp_path, source) as process:
        _, errors = process.communicate(timeout=60)
    assert "exited unexpectedly" in errors
    assert '`if __name__ == "__main__":`' in errors


@needs_fork
def test_joblibs_way_to_start_processes():
    context = pytest.importorskip("joblib.externals.loky.backend").get_context("loky")
    options = {"num_workers": 1, "multiprocessing_context": context, "timeout": 60}
    loader = minitorch.utils.data.DataLoader(range(4), 2, **options)
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]
