"""For a worker that imports torchvision before torch: set up the alias, and let it answer instead."""

import importlib
import sys

importlib.import_module("torch")
del sys.modules["torchvision"]
importlib.import_module("torchvision")
