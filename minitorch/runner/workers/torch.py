"""What `import torch` finds in a worker process of an aliased program: it puts minitorch in its own place."""

import os
import sys

# The parent may have found minitorch in its working directory, which is not on the path that it handed down.
sys.path.insert(0, os.path.abspath(os.path.join(__file__, "..", "..", "..", "..")))
try:
    from minitorch.runner import alias_as_torch
finally:
    del sys.path[0]

del sys.modules["torch"]
alias_as_torch()
