"""Grades the exercise `versions`."""

from side_by_side import both, expect, expect_close, or_error


def test_writes_are_counted(device):
    """Add 1 to `tensor._counter.value`. Views share that counter object, so do not replace it."""

    def program(library, make):
        base = make(4).detach()
        view, copy = base[1:], base.clone()
        base.add_(1)
        view.mul_(2)
        return base._version, view._version, copy._version

    expect("the versions of (base, view, clone) after a write to the first two", *both(program, device))


def test_inference_tensors_have_no_count(device):
    """If `tensor._counter is INFERENCE`, there is nothing to count. The write is fine while
    `state.inference` is true, and otherwise raises RuntimeError."""

    def program(library, make):
        with library.inference_mode():
            x = library.zeros(1, device=make(1).device)
            inside = or_error(lambda: x.add_(1).tolist())
        return inside, or_error(lambda: x.add_(1).tolist())

    expect("add_ on an inference tensor (inside, outside) inference mode", *both(program, device))


def test_a_spoiled_gradient_is_refused(device):
    """Compare the saved tensor's `_counter.value` with the `version` noted when it was saved, which need not
    be 0, and raise RuntimeError if they differ."""
    for when in ["never", "before sin", "after sin", "after sin, through a view"]:

        def program(library, make, when=when):
            a = make(2) * 2
            if when == "before sin":
                a.add_(1)
            loss = a.sin().sum()
            if when.startswith("after"):
                (a.detach()[:1] if "view" in when else a).add_(1)
            return or_error(loss.backward)

        expect(f"backward of a.sin(), with `a` overwritten {when},", *both(program, device))


def test_writing_to_a_view(device):
    """Cells outside the view keep their gradient. Those inside go, as a clone, through
    `self._inner._backward([cells], needs)`: its first result replaces them, and the rest are returned too."""

    def program(library, make):
        x, w = make(4), make(2)
        base = x * 1
        base[1:3].mul_(w)
        (base * make(4)).sum().backward()
        return x.grad.tolist() + w.grad.tolist()

    expect_close("[*x.grad, *w.grad] after base[1:3].mul_(w)", *both(program, device))


def test_writing_to_a_view_of_a_transposed_base(device):
    """The view's geometry picks the right cells only from a tensor with the base's strides. Copy the
    gradient with `_copy_with_strides(self._base_strides)`."""

    def program(library, make):
        x = make(2, 3)
        base = x.t() * 1
        base[1].sin_()
        base.backward(make(3, 2).detach())
        return x.grad.tolist()

    expect_close("the gradient after base[1].sin_()", *both(program, device))


def test_the_incoming_gradient_is_left_alone(device):
    """Others may hold `grads[0]`, so write into a copy. And the inner node may hand back the very cells it
    was given, as add does, so give it a clone of them."""

    def program(library, make):
        x, w, grad = make(4), make(2), make(4).detach()
        base = x * 1
        base[:2] = w
        base[2:].addcmul_(w, w)
        base.backward(grad)
        return grad.tolist() + x.grad.tolist() + w.grad.tolist()

    expect_close("[*the given gradient, *x.grad, *w.grad]", *both(program, device))


def test_gradients_of_none(device):
    """If `grads[0]` is None, return a None for each of `needs`. If the inner node's first result is None,
    as it is when the base needed no gradient, that stands for zeros."""

    def program(library, make):
        class Block(library.autograd.Function):
            forward = staticmethod(lambda ctx, x: x.clone())
            backward = staticmethod(lambda ctx, grad: None)

        w, used, blocked = make(2), make(3).detach(), make(3) * 1
        used[1:].mul_(w)
        blocked[1:].mul_(w)
        (used + Block.apply(blocked)).sum().backward()
        return w.grad.tolist()

    expect_close("the gradient of what was written into a constant", *both(program, device))
