"""Behaviour that transformers, safetensors, accelerate and lightning rely on, tested without them."""

import itertools
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import minitorch
from parity_tests.scenarios import assert_same, error_of, same_as_torch


def both(scenario):
    assert_same(scenario(minitorch), scenario(torch))


def test_frombuffer_shares_the_buffer():
    def scenario(lib):
        data = bytearray(struct.pack("4f", 1, 2, 3, 4))
        lib.frombuffer(data, dtype=lib.float32, count=2, offset=4).mul_(10)
        mistakes = {"offset": 1}, {"count": 5}, {"count": 0}, {"offset": 16}
        errors = [error_of(lib.frombuffer, data, dtype=lib.float32, **options) for options in mistakes]
        return bytes(data), lib.frombuffer(data, dtype=lib.float32, requires_grad=True), errors

    both(scenario)


@pytest.mark.parametrize("shared", [False, True])
def test_a_mapped_file_is_written_to_only_if_it_is_shared(shared, tmp_path):
    def scenario(lib):
        file = tmp_path / lib.__name__
        file.write_bytes(struct.pack("4f", 1, 2, 3, 4))
        storage = lib.UntypedStorage.from_file(str(file), shared, 16)
        lib.asarray(storage[8:], dtype=lib.uint8).view(lib.float32).zero_()
        return (
            storage.tolist(),
            file.read_bytes(),
            error_of(lib.UntypedStorage.from_file, f"{file}?", False, 4),
        )

    both(scenario)


def test_weights_at_an_odd_place_in_a_file_are_aligned(tmp_path):
    (tmp_path / "file").write_bytes(b"abc" + struct.pack("2f", 1, 2))
    storage = minitorch.UntypedStorage.from_file(str(tmp_path / "file"), False, 11)
    weight = minitorch.asarray(storage[3:], dtype=minitorch.uint8).view(minitorch.float32)
    assert weight.tolist() == [1, 2] and np.asarray(weight).flags.aligned
    weight.zero_()
    assert storage.tolist() == [*b"abc", *bytes(8)] and storage[5:7].tolist() == [0, 0]


def test_assigning_a_parameter_calls_register_parameter():
    def scenario(lib):
        names = []

        class Watched(lib.nn.Module):
            def register_parameter(self, name, param):
                names.append(name)
                super().register_parameter(name, param)

        module = Watched()
        module.a, module.b = 1, lib.nn.ReLU()
        module.a = module.b = module.c = lib.nn.Parameter(lib.ones(1))
        module.c = None
        return names, list(module.state_dict()), list(module.children())

    both(scenario)


@same_as_torch
def test_backward_keeps_the_numbers_of_a_list_that_also_holds_tensors(lib, device):
    x = lib.arange(6.0, device=device, requires_grad=True)
    x.as_strided([2, lib.tensor(2)], [lib.tensor(1), 2]).square().sum().backward()
    return x.grad


def test_the_cpu_as_a_device():
    def scenario(lib):
        cpu = lib.get_device_module("cpu")
        answers = cpu.is_available(), cpu.device_count(), cpu.current_device(), cpu.synchronize()
        is_cuda = lib.get_device_module(lib.device("cuda:1")) is lib.cuda
        return cpu is lib.cpu, is_cuda, answers, error_of(lib.get_device_module, "meta"), lib.ones(1).is_xpu

    both(scenario)


def test_workers_follow_a_sampler_that_is_its_own_iterator():
    class Restarting:
        """As lightning's is when it predicts."""

        def __iter__(self):
            self.batches = iter([[0, 1], [2, 3], [4, 5]])
            return self

        def __next__(self):
            return next(self.batches)

    loader = minitorch.utils.data.DataLoader(range(6), batch_sampler=Restarting(), num_workers=1)
    assert [batch.tolist() for batch in itertools.islice(loader, 4)] == [[0, 1], [2, 3], [4, 5]]


def test_threads_that_cut_odd_slices_at_once_share_one_copy_of_the_file(tmp_path):
    size = 1 << 24
    (tmp_path / "file").write_bytes(bytes(size))
    storage = minitorch.UntypedStorage.from_file(str(tmp_path / "file"), False, size)
    together = threading.Barrier(4)

    def cut(start):
        together.wait()
        return storage[start : start + 8]

    starts = range(3, 35, 8)
    with ThreadPoolExecutor(4) as pool:
        slices = list(pool.map(cut, starts))
    assert [each.data_ptr() - storage.data_ptr() for each in slices] == list(starts)
