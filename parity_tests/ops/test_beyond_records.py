"""What the records, whose samples are small and tame, cannot show of the wider tensor functions."""

import array

import numpy as np
import pytest
import torch

import minitorch


def both(function, device, *arrays):
    """The result and the gradients of a function of float64 tensors, in minitorch and then in torch."""
    for lib, where in ((minitorch, device), (torch, "cpu")):
        inputs = [lib.tensor(np.array(each, float), device=where, requires_grad=True) for each in arrays]
        result = function(lib, *inputs)
        grads = lib.autograd.grad(result.sum(), inputs) if result.requires_grad else ()
        yield np.concatenate([each.detach().cpu().numpy().ravel() for each in (result, *grads)])


def test_a_singular_matrixs_determinant_has_its_cofactors_as_gradient(device):
    matrices = minitorch.tensor([[[1.0, 2], [2, 4]], [[1, 2], [3, 4]]], device=device, requires_grad=True)
    matrices.det().sum().backward()
    np.testing.assert_allclose(matrices.grad.cpu(), [[[4, -2], [-2, 1]], [[4, -3], [-2, 1]]], atol=1e-5)


@pytest.mark.parametrize("name", ["svdvals", "eigvalsh"])
def test_equal_values_do_not_spoil_their_gradient(device, name):
    np.testing.assert_allclose(
        *both(lambda lib, x: getattr(lib.linalg, name)(x), device, np.eye(3)), atol=1e-12
    )


@pytest.mark.parametrize(
    ("name", "matrix", "words"),
    [
        ("inv", [[1.0, 2], [2, 4]], "singular"),
        ("cholesky", [[1.0, 2], [2, 1]], "leading minor of order 2"),
        ("svd", [[1.0, np.nan], [2, 1]], "non-finite"),
    ],
)
def test_a_matrix_that_will_not_do_raises_linalgerror(device, name, matrix, words):
    for lib, where in ((torch, "cpu"), (minitorch, device)):
        with pytest.raises(lib.linalg.LinAlgError, match=words):
            getattr(lib.linalg, name)(lib.tensor(matrix, device=where))


def test_a_points_distance_to_itself_has_no_slope(device):
    points = np.arange(60).reshape(30, 2) % 7  # whole numbers, so that the matrix product is exact
    np.testing.assert_allclose(*both(lambda lib, x: lib.cdist(x, x), device, points), atol=1e-12)


LONG = {
    "cummax": lambda lib, x: x.cummax(0).values * x.cummax(0).indices,
    "searchsorted": lambda lib, x: lib.searchsorted(x.sort().values, x, right=True),
    "isin": lambda lib, x: lib.isin(x, x[:200]),
    "amin": lambda lib, x: x[:9].scatter_reduce(0, lib.arange(len(x), device=x.device) % 9, x, "amin"),
}


@pytest.mark.parametrize("name", LONG)
def test_long_rows_whose_elements_only_float64_tells_apart(device, name):
    values = 1 + np.random.default_rng(0).integers(0, 500, 1000) * 2.0**-40
    np.testing.assert_allclose(*both(LONG[name], device, values), rtol=1e-14)


@pytest.mark.parametrize("lib", [torch, minitorch], ids=lambda lib: lib.__name__)
class TestInBothLibraries:
    @pytest.mark.parametrize("copy", [None, False, True])
    def test_asarray_shares_unless_told_to_copy(self, lib, copy):
        for source in (np.zeros(2, np.float32), array.array("f", [0, 0]), lib.zeros(2)):
            lib.asarray(source, copy=copy)[0] = 7
            assert source[0] == (0 if copy else 7)

    def test_asarray_reads_a_buffer_as_the_dtype(self, lib):
        assert lib.asarray(bytearray([1, 1, 2, 0]), dtype=lib.int16).tolist() == [257, 2]

    def test_asarray_refuses_to_share_what_must_be_converted(self, lib):
        for source in ([1.0], np.zeros(2), lib.zeros(2)):
            with pytest.raises(ValueError, match="can't alias"):
                lib.asarray(source, dtype=lib.int64, copy=False)

    def test_asarray_keeps_the_history_if_asked(self, lib):
        leaf = lib.asarray([1.0], requires_grad=True)
        lib.asarray(leaf, copy=True, requires_grad=True).backward()
        assert leaf.grad.tolist() == [1]
        assert not lib.asarray(leaf * 2, requires_grad=False).requires_grad

    def test_the_old_constructors_of_small_dtypes(self, lib):
        assert lib.ShortTensor([1, 2]).dtype is lib.int16
        assert isinstance(lib.HalfTensor(2, 3), lib.HalfTensor)
        assert lib.HalfTensor([1.5]).type(lib.ShortTensor).tolist() == [1]


@pytest.mark.parametrize("code", ["lib.tensor([1j])", "lib.ones(1) * 1j", "lib.ones(1).to(complex)"])
def test_complex_numbers_are_refused_by_name(code):
    with pytest.raises(RuntimeError, match=r"complex .* not supported"):
        eval(code, {"lib": minitorch})


def test_each_layer_is_defined_where_pickles_look_for_it():
    for name in dir(minitorch.nn):
        ours, theirs = getattr(minitorch.nn, name), getattr(torch.nn, name, None)
        if isinstance(theirs, type) and theirs.__module__.startswith("torch.nn.modules."):
            assert getattr(getattr(minitorch.nn.modules, theirs.__module__.split(".")[-1]), name) is ours
