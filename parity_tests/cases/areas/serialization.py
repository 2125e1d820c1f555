"""save, load and pickle."""

import io
import pathlib
import pickle
import tempfile

from parity_tests.cases.casekit import attempt, grid, layout


class Settings:
    rate = 0.5


def _saved(torch, value):
    buffer = io.BytesIO()
    torch.save(value, buffer)
    return buffer.getvalue()


def _reload(torch, value, **options):
    return torch.load(io.BytesIO(_saved(torch, value)), **options)


def shared_storage_survives(torch):
    x = grid(torch, 3, 4)
    base, view, again = _reload(torch, [x, x.t()[1:], x])
    view.zero_()
    return base, layout(view), again is base, x


def dtypes_flags_and_containers_survive(torch):
    p = torch.nn.Parameter(torch.ones(1))
    tensors = torch.tensor(True), torch.zeros(0, 2).half(), torch.tensor([2**60 + 1]), p, p * 2
    loaded = _reload(torch, {"t": tensors, "meta": [1, 0.5, "s", None, torch.int8]})
    return loaded, type(loaded["t"][3]).__name__, loaded["t"][4].is_leaf


def user_class_needs_weights_only_off(torch):
    return attempt(_reload, torch, Settings()), _reload(torch, Settings(), weights_only=False).rate


def truncated_and_empty_files(torch):
    data = _saved(torch, torch.ones(4))
    return [attempt(torch.load, io.BytesIO(data[:n])) for n in (len(data) // 2, len(data) - 10, 0)]


def paths(torch):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "weights.pt")
        missing = attempt(torch.load, path)
        torch.save(torch.arange(3), path)
        return (
            missing,
            torch.load(str(path), map_location="cpu").add_(1),
            [p.name for p in path.parent.iterdir()],
        )


def plain_pickle_keeps_strides_and_attributes(torch):
    x = grid(torch, 2, 3).t().requires_grad_()
    x.note = "kept"
    x.sum().backward()
    y = pickle.loads(pickle.dumps(x))
    return y, layout(y), y.note, y.grad
