"""`python -m minitorch script.py` runs a PyTorch script on minitorch. See `minitorch.runner`."""

import sys

from minitorch.runner.command import main

if __name__ == "__main__":
    main(sys.argv[1:])
