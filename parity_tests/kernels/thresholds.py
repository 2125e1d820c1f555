"""The ways in which an op can run: by its definition, by its tuned kernel, and by that in tiny blocks."""

import contextlib
import functools
from unittest.mock import patch

import threadpoolctl

import minitorch
from minitorch._runtime import parallel
from minitorch.kernels import common, cpu, cuda


@functools.cache
def threads():
    return threadpoolctl.ThreadpoolController()


def plain():
    return minitorch.use_plain_kernels()


def tuned():
    return minitorch.use_plain_kernels(False)


@contextlib.contextmanager
def tiny_tiles():
    """Have tiny tensors cut into many pieces, and those shared between two threads."""
    with contextlib.ExitStack() as stack:
        for change in (
            patch.object(common.convolution, "MIN_TILE_COLUMNS", 4),
            patch.multiple(cpu.convolution, TILE_BYTES=0, MIN_ROWS_PER_SHIFT=0, MIN_COLUMNS_PER_IMAGE=2),
            patch.object(cuda.convolution, "TILE_BYTES", 0),
            patch.multiple(cpu.pooling, TILE_ELEMENTS=1, CROWDED=1),
            patch.multiple(cpu.norms, BLOCK=2, PIECE=1, LONG_RUN=0),
            patch.object(cpu.pointwise, "LARGE", 2),
            patch.object(cpu.products, "LARGE", 2),
            patch.object(cpu.scattering, "LARGE", 2),
            patch.object(cpu.selecting, "LARGE", 2),
            patch.object(cpu.sorting, "LARGE", 2),
            patch.dict(common.distances.DIFFERENCES, cpu=1, cuda=1),
            patch.object(cpu.attention, "QUERIES_PER_BLOCK", 2),
            patch.object(cuda.attention, "QUERIES_PER_BLOCK", 2),
            patch.object(cuda.launching, "SMALLEST_PART", 2),
        ):
            stack.enter_context(change)
        stack.enter_context(threads().limit(limits=2))
        yield


@contextlib.contextmanager
def small_blocks(size):
    """Have every kernel of the CPU take a small tensor for a large one. Blocks hold a few times `size`."""
    with contextlib.ExitStack() as stack:
        for change in (
            tuned(),
            patch.object(parallel, "_CHUNK", 2 * size + 1),
            patch.object(common.blocks.spans, "__defaults__", (8 * size,)),
            patch.object(common.blocks.blocks, "__defaults__", (1, 8 * size)),
            patch.object(common.convolution, "MIN_TILE_COLUMNS", size**3),
            patch.dict(common.distances.DIFFERENCES, cpu=size**3),
            patch.multiple(cpu.attention, QUERIES_PER_BLOCK=size, LONG_SUM=size),
            patch.multiple(cpu.convolution, TILE_BYTES=0, MIN_ROWS_PER_SHIFT=0, MIN_COLUMNS_PER_IMAGE=size),
            patch.multiple(cpu.norms, BLOCK=size, PIECE=size**3, LONG_RUN=size),
            patch.object(cpu.pointwise, "LARGE", 1),
            patch.multiple(cpu.pooling, TILE_ELEMENTS=size**3, CROWDED=size - 2, LONG_WINDOW=size),
            patch.multiple(cpu.products, LARGE=1, FEW_ROWS=size, RUN=size, LONG_SUM=2 * size),
            patch.multiple(cpu.random, PIECE=16, LONG_SHUFFLE=size),
            patch.multiple(cpu.row_norms, LONGEST=size, ROWS_AT_ONCE=size),
            patch.object(cpu.scattering, "LARGE", 1),
            patch.object(cpu.selecting, "LARGE", 1),
            patch.object(cpu.softmax, "BLOCK_ELEMENTS", size),
            patch.object(cpu.solving, "SMALL", size),
            patch.object(cpu.sorting, "LARGE", 1),
            patch.object(cpu.statistics, "BLOCK_ELEMENTS", size),
            patch.multiple(cpu.sums, _LARGE=1, _RUN=size, _ROW_RUN=size),
            patch.multiple(cpu.tables, SHORT_SIDE=size, FEW_ROWS=size),
        ):
            stack.enter_context(change)
        yield


def blocks_of_two():
    return small_blocks(2)


def blocks_of_four():
    return small_blocks(4)
