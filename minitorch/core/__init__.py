"""What a tensor is made of: dtypes, devices, storages and strides. PyTorch calls this layer `c10`."""
