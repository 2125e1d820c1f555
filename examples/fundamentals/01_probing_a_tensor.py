"""What is a tensor? Ask Python, and then find each element in memory yourself."""

import minitorch as torch

x = torch.arange(12.0).view(3, 4)

# A tensor is an ordinary object, and a Parameter is a tensor that modules look out for.
print("classes:", " -> ".join(cls.__name__ for cls in type(torch.nn.Parameter(x)).mro()))
public = [name for name in dir(x) if not name.startswith("_")]
in_place = [name for name in public if name.endswith("_")]
print(f"{len(public)} public names, of which {len(in_place)} work in place, such as {in_place[:3]}")
assert torch.Tensor in torch.nn.Parameter.mro() and "add_" in in_place

# Its elements lie in a flat storage. Shape, strides and offset say which cell an index reaches.
storage = x.untyped_storage()
cells = x.flatten().tolist()
print(f"the storage has {storage.nbytes()} bytes: {cells}")
assert storage.nbytes() == 12 * x.element_size()

views = {"x": x, "x.t()": x.t(), "x[1:, ::2]": x[1:, ::2], "x[2].expand(2, 4)": x[2].expand(2, 4)}
for name, view in views.items():
    (rows, columns), (down, across), offset = view.shape, view.stride(), view.storage_offset()
    print(f"{name:18} shape {(rows, columns)}  strides {(down, across)}  offset {offset}")
    by_hand = [[cells[offset + i * down + j * across] for j in range(columns)] for i in range(rows)]
    assert by_hand == view.tolist()
    assert view.untyped_storage().data_ptr() == storage.data_ptr()

# No view copied anything, so one write shows in all of them.
x[2, 0] = -1
assert all((view == -1).any() for view in views.values())

# contiguous() copies, unless the elements are in order already.
assert x.contiguous() is x
assert x.t().contiguous().data_ptr() != x.data_ptr()
